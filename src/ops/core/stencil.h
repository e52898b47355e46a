#pragma once

// A stencil shifts an array with slices, and mends its margins with `concatenate` or a scatter. Those ops normally
// store their results. Within these limits they give a formula for each element instead, so that the stencil is one
// pass.

#include "ops/core/lowering.h"

namespace kroton {

inline constexpr std::int64_t min_stencil_elements = 1024;
/// Along the axis that has a margin.
inline constexpr std::int64_t min_stencil_extent = 64;
inline constexpr std::int64_t max_margin_width = 8;

/// Whether the target is quick at loads that some lanes leave out, which such a formula is made of.
inline bool suits_stencil_formulas(Lowering& lowering, DType dtype) {
  return size_of(dtype) >= 4 && (lowering.target().has_masked_loads || lowering.target().has_gpu);
}

}  // namespace kroton
