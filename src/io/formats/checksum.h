#pragma once

// The checksum in the metadata of a saved function or a checkpoint. docs/files.md defines it.
//
// It covers what the header means and not how it is spelled, so it survives another library's writing the file again.
// Each tensor has a CRC of its own, so a load reads only the tensors that it needs, and each of them once.

#include <string>

#include "io/formats/safetensors_header.h"

namespace kroton::io {

inline constexpr const char* checksum_key = "kroton.checksum";
/// How its value begins. By this mark, a checksum whose key is damaged does not pass for a file without one.
inline constexpr std::string_view checksum_prefix = "kroton-crc32:";

/// The value of that key, for a header whose tensors all have their `crc`.
std::string checksum_of(const SafetensorsHeader& header);

/// If the header has a checksum, this removes it from the metadata, checks the header by it, and gives each tensor
/// its `crc`.
void take_checksum(const Input& file, SafetensorsHeader& header);

}  // namespace kroton::io
