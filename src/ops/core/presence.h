#pragma once

// Generated code for sums whose terms may be absent: see `Derivative`.

#include <array>

#include "ops/core/lowering.h"

namespace kroton {

/// Whether any element along the `reduced` axes is present. The result has extents of 1 there.
Array presence_along(Lowering& lowering, const Array& masked, const std::vector<bool>& reduced);

/// A total as an element of a masked derivative: -0 unless it is present, and otherwise never -0.
Scalar absent_unless(Scalar is_present, Scalar total);

/// Whether the product of `a` and `b` is absent, given which of them are masked.
Scalar is_term_absent(Scalar a, Scalar b, std::array<bool, 2> is_masked);

}  // namespace kroton
