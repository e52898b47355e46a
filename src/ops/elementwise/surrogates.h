#pragma once

// A composed op can take its value from one formula and its derivatives from another, when no single formula is
// accurate for both. `straight_through` is the public form of this.

#include <kroton/reductions.h>
#include <kroton/shaping.h>

namespace kroton {

/// `value`, with the derivatives of `formula`. Unlike `straight_through`, it computes the formula only if a derivative
/// needs it. It is defined beside `custom_grad`.
Variable with_derivatives_of(const Variable& formula, const Variable& value);
/// For a formula whose value is known to be 0, and whose derivatives are not.
inline Variable known_zero(const Variable& formula) { return with_derivatives_of(formula, zeros_like(formula)); }

/// Equal to `value`, which is a reduction of `x` as the options describe. Its derivative in each element of `x` is
/// taken from `slopes`, and its higher derivatives are the derivatives of `slopes`.
Variable reduction_with_slopes(const Variable& value, const Variable& x, const Variable& slopes,
                               const ReduceOptions& options);

}  // namespace kroton
