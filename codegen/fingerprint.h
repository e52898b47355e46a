#pragma once

// The hashes that the disk cache makes its keys from.

#include <initializer_list>
#include <string>
#include <string_view>

namespace kroton::codegen {

inline constexpr std::size_t fingerprint_length = 64;

/// The BLAKE3 hash of some texts, in hexadecimal digits.
std::string fingerprint(std::initializer_list<std::string_view> texts);

/// A text that distinguishes the LLVM which this process has loaded from any other build of LLVM.
const std::string& llvm_build();

}  // namespace kroton::codegen
