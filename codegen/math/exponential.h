#pragma once

// The parts of the exponential that other math functions build on.

#include "codegen/math/floats.h"

namespace kroton::codegen::math {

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

}  // namespace kroton::codegen::math
