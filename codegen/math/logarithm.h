#pragma once

// The parts of the logarithm that other math functions build on.

#include "codegen/math/floats.h"

namespace kroton::codegen::math {

/// log(1 + f) for 0 <= f <= 1, which needs no reduction.
Scalar log1p_of_fraction(Scalar f);
/// The logarithm of a float64, to about 64 bits. The low word is always finite.
DoubleWord precise_log(Scalar x);

}  // namespace kroton::codegen::math
