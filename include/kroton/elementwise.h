#pragma once

// Elementwise ops. Operands broadcast and promote as in NumPy 2. Names from <cmath> keep its meaning.

#include <kroton/variable.h>

namespace kroton {

Variable operator+(const Operand& x, const Operand& y);
Variable operator-(const Operand& x, const Operand& y);
Variable operator*(const Operand& x, const Operand& y);
/// True division: integers give a float.
Variable operator/(const Operand& x, const Operand& y);
/// The same as `mod`.
Variable operator%(const Operand& x, const Operand& y);
Variable operator-(const Operand& x);
Variable operator+(const Operand& x);

Variable operator<(const Operand& x, const Operand& y);
Variable operator<=(const Operand& x, const Operand& y);
Variable operator>(const Operand& x, const Operand& y);
Variable operator>=(const Operand& x, const Operand& y);
Variable operator==(const Operand& x, const Operand& y);
Variable operator!=(const Operand& x, const Operand& y);

/// Logic takes any dtype, and both sides are always computed.
Variable operator&&(const Operand& x, const Operand& y);
Variable operator||(const Operand& x, const Operand& y);
Variable operator!(const Operand& x);
Variable logical_and(const Operand& x, const Operand& y);
Variable logical_or(const Operand& x, const Operand& y);
Variable logical_xor(const Operand& x, const Operand& y);
Variable logical_not(const Operand& x);

/// Bit operations take integers and bools. There is no `^`, which would read as a power.
Variable operator&(const Operand& x, const Operand& y);
Variable operator|(const Operand& x, const Operand& y);
Variable operator~(const Operand& x);
Variable bitwise_xor(const Operand& x, const Operand& y);

/// The quotient rounded down. An integer divisor of 0 is a ValueError, here and in `mod`.
Variable floor_div(const Operand& x, const Operand& y);
/// The remainder with the divisor's sign.
Variable mod(const Operand& x, const Operand& y);
/// The remainder with the dividend's sign, as a float.
Variable fmod(const Operand& x, const Operand& y);
/// A negative integer power of an integer is a ValueError.
Variable pow(const Operand& x, const Operand& y);
Variable atan2(const Operand& y, const Operand& x);

/// NaN if either side is. Ties share the gradient evenly.
Variable maximum(const Operand& x, const Operand& y);
Variable minimum(const Operand& x, const Operand& y);
/// The other side if one is NaN.
Variable fmax(const Operand& x, const Operand& y);
Variable fmin(const Operand& x, const Operand& y);

Variable abs(const Operand& x);
Variable fabs(const Operand& x);
Variable sign(const Operand& x);
Variable square(const Operand& x);
Variable sqrt(const Operand& x);
Variable reciprocal(const Operand& x);

Variable exp(const Operand& x);
Variable exp2(const Operand& x);
Variable expm1(const Operand& x);
Variable log(const Operand& x);
Variable log2(const Operand& x);
Variable log10(const Operand& x);
Variable log1p(const Operand& x);

Variable sin(const Operand& x);
Variable cos(const Operand& x);
Variable tan(const Operand& x);
Variable asin(const Operand& x);
Variable acos(const Operand& x);
Variable atan(const Operand& x);
Variable sinh(const Operand& x);
Variable cosh(const Operand& x);
Variable tanh(const Operand& x);
Variable asinh(const Operand& x);
Variable acosh(const Operand& x);
Variable atanh(const Operand& x);

Variable erf(const Operand& x);
Variable erfc(const Operand& x);
/// The inverse of `erf`: infinite at -1 and 1, and NaN beyond them.
Variable erfinv(const Operand& x);
Variable lgamma(const Operand& x);
Variable digamma(const Operand& x);

/// 1 / (1 + e^-x)
Variable sigmoid(const Operand& x);
/// log(1 + e^x)
Variable softplus(const Operand& x);
/// log(e^x + e^y)
Variable logaddexp(const Operand& x, const Operand& y);
/// x / (1 + |x|)
Variable softsign(const Operand& x);
/// max(x, 0), with slope 0 at 0.
Variable relu(const Operand& x);

Variable floor(const Operand& x);
Variable ceil(const Operand& x);
Variable trunc(const Operand& x);
/// To the nearest integer, halves to even.
Variable rint(const Operand& x);
/// To the nearest integer, halves away from zero.
Variable round(const Operand& x);

Variable isnan(const Operand& x);
Variable isinf(const Operand& x);
Variable isfinite(const Operand& x);

/// `x` where the condition holds, else `y`. The side not taken adds exactly 0 to every derivative.
Variable where(const Operand& condition, const Operand& x, const Operand& y);
/// minimum(maximum(x, low), high), with slope 1 in `x` at the bounds.
Variable clip(const Operand& x, const Operand& low, const Operand& high);
/// Integers wrap; floats truncate and saturate, and NaN gives 0.
Variable cast(const Operand& x, DType dtype);

}  // namespace kroton
