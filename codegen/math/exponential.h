#pragma once

// The parts of the exponential that other math functions build on.

#include "codegen/math/floats.h"

namespace kroton::codegen::math {

/// A whole number n, and 2^(n + shift).
struct Exponent {
  Scalar n;
  Scalar power;
};

/// Rounds x * factor to get n. The power is 0 for the exponent just below the normal range, and infinity for the
/// exponent just above it.
Exponent nearest_exponent(Scalar x, double factor, int shift = 0);
/// e^r - 1, for |r| <= log(2) / 2.
Scalar expm1_of_reduced(Scalar r);

/// e^x, as scale * (1 + excess) with a power of two for the scale.
struct Exponential {
  Scalar value() const { return mul_add(scale, excess, scale); }
  Scalar minus(double constant) const { return mul_add(scale, excess, scale - constant); }

  Scalar scale;
  Scalar excess;
};

/// 2^shift e^x for any `x`. A result that would be denormal may be 0.
Exponential exponential(Scalar x, int shift = 0);
/// e^x - 1 for -60 <= x <= 0. In that range it needs no clamping, and its reduction is shorter.
Scalar expm1_of_modest_negative(Scalar x);
/// e^x within 0.7 ULP, so that a true result which is a float comes out exactly.
Scalar precise_exp(DoubleWord x);
/// A quicker form for a finite x that is not positive. It may err by an ULP, and gives 0 for a denormal.
Scalar exp_of_negative(DoubleWord x);

}  // namespace kroton::codegen::math
