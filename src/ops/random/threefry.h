#pragma once

// The counter-based generator behind all draws, as generated code and as its reference. See `threefry`.

#include "codegen/ir/arithmetic.h"

namespace kroton {

codegen::Scalar threefry_bits(codegen::Scalar key, codegen::Scalar counter);
std::uint64_t threefry_bits(std::uint64_t key, std::uint64_t counter);

}  // namespace kroton
