#pragma once

// Values that are zero nearly everywhere, as the gradient of a maximum is away from the winners.

#include <span>

#include "codegen/ir/kernel.h"
#include "codegen/ir/program.h"

namespace kroton::codegen {

/// One flag in a line of this length counts as rare.
inline constexpr std::int64_t min_rare_line = 32;

/// A load of a buffer that is rarely true, such that every store's value is a zero, or changes no total, where the load
/// is false. It is undefined if there is no such load.
Scalar rare_flag_of(std::span<const Store> stores, const Program& program);

}  // namespace kroton::codegen
