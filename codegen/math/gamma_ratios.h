#pragma once

// Logarithms of ratios of gamma functions, in float64. Differences of `lgamma` would cancel.

#include "codegen/math/dual.h"

namespace kroton::codegen::math {

/// A point of the unit interval, by its distances from both ends. Either distance may have been rounded, but neither
/// logarithm has lost digits to that.
struct UnitPoint {
  static UnitPoint at(Scalar x) { return {x, 1 - x, log(x), log1p(-x)}; }

  Scalar x;
  Scalar y;
  Scalar log_x;
  Scalar log_y;
};

/// gap - a log(ratio), where ratio = 1 + gap / a.
Dual deviance(const Dual& a, const Dual& gap, const Dual& ratio);

/// log(x^a / gamma(a + 1)), whose error shrinks with a tiny `a`.
Dual log_power_factor(const Dual& a, Scalar x);
/// log(x^a e^-x / gamma(a + 1))
Dual log_gamma_factor(const Dual& a, Scalar x);
/// log(x^a y^b / (a B(a, b))). Where `omits_y` holds, y^b is left out, `a` must be under 1, and the error shrinks with
/// it.
Dual log_beta_factor(const Dual& a, const Dual& b, const UnitPoint& point, Scalar omits_y);

}  // namespace kroton::codegen::math
