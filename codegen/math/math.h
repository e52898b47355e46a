#pragma once

// Kroton's own libm, written as scalar expressions, because exported code and GPUs have no other libm to call.
// Arguments are float32 or float64 unless noted. Two arguments have the same dtype, and the result has that dtype too.
//
// Results are within 4 ULP unless noted, with or without fused multiply-add; a denormal result may be 0. Infinities,
// NaN and signed zeros behave as in <cmath>, or else as in NumPy and SciPy.

#include "codegen/ir/arithmetic.h"

namespace kroton::codegen::math {

Scalar exp(Scalar x);
Scalar exp2(Scalar x);
Scalar expm1(Scalar x);
Scalar sigmoid(Scalar x);
Scalar softplus(Scalar x);

Scalar log(Scalar x);
Scalar log2(Scalar x);
Scalar log10(Scalar x);
Scalar log1p(Scalar x);
/// log(1 - e^x)
Scalar log1mexp(Scalar x);
Scalar pow(Scalar x, Scalar y);
/// `pow` that is quick for a whole exponent up to 63 in magnitude, or 255 in float64. One of magnitude n may cost n
/// units in the last place.
Scalar whole_pow(Scalar x, Scalar y);

Scalar sin(Scalar x);
Scalar cos(Scalar x);
Scalar tan(Scalar x);
Scalar asin(Scalar x);
Scalar acos(Scalar x);
Scalar atan(Scalar x);
Scalar atan2(Scalar y, Scalar x);

Scalar sinh(Scalar x);
Scalar cosh(Scalar x);
Scalar tanh(Scalar x);
/// 1 / cosh(x)^2
Scalar sech_squared(Scalar x);
Scalar log_cosh(Scalar x);
Scalar asinh(Scalar x);
Scalar acosh(Scalar x);
Scalar atanh(Scalar x);

Scalar erf(Scalar x);
Scalar erfc(Scalar x);
/// e^(x^2) erfc(x)
Scalar erfcx(Scalar x);
/// The ratio of erfc's repeated integral number `order` to the integral before it, for x >= 2 and a small order from 1
/// up. Each derivative of `erfcx` is -2 `order` times this ratio times the derivative before it.
Scalar erfc_ratio(Scalar order, Scalar x);
Scalar erfinv(Scalar x);
/// In `lgamma`, `polygamma` and `digamma`, negative arguments go through a reflection formula. The error is then a few
/// ULP of that formula's largest term, which near a root is many ULP of the result.
Scalar lgamma(Scalar x);
/// Derivative number `order` of the digamma function; `order` holds a whole number from 0 up. In float64 the error
/// can grow by half an ULP with each order, and the result is right only while order! and x^-order are normal floats.
Scalar polygamma(Scalar order, Scalar x);
Scalar digamma(Scalar x);

/// Rounds to the nearest integer, with halves away from zero.
Scalar round(Scalar x);
/// The exact remainder, with the dividend's sign.
Scalar fmod(Scalar x, Scalar y);
/// NumPy's `floor_divide` and `mod`, on floats and integers. An integer divisor of 0 gives an unspecified value.
/// Dividing the smallest integer by -1 gives that same integer, with remainder 0. Neither case traps.
Scalar floor_div(Scalar x, Scalar y);
Scalar mod(Scalar x, Scalar y);
/// A wrapping power of integers. A negative exponent gives an unspecified value.
Scalar integer_pow(Scalar x, Scalar y);
/// Converts from any dtype to any other. From a float to an integer it truncates and saturates, and NaN gives 0.
Scalar convert(Scalar x, DType dtype);

}  // namespace kroton::codegen::math
