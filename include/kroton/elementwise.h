#pragma once

// Elementwise ops. Operands broadcast and promote as in NumPy 2. A name from <cmath> means what it means there.

#include <kroton/variable.h>

namespace kroton {

namespace detail {
/// Applies the built-in scalar op of this name.
Variable elementwise(std::string_view name, std::initializer_list<Operand> operands);
}  // namespace detail

inline Variable operator+(const Operand& x, const Operand& y) { return detail::elementwise("add", {x, y}); }
inline Variable operator-(const Operand& x, const Operand& y) { return detail::elementwise("sub", {x, y}); }
inline Variable operator*(const Operand& x, const Operand& y) { return detail::elementwise("mul", {x, y}); }
/// True division: integers give a float.
inline Variable operator/(const Operand& x, const Operand& y) { return detail::elementwise("div", {x, y}); }
/// The same as `mod`.
Variable operator%(const Operand& x, const Operand& y);
inline Variable operator-(const Operand& x) { return detail::elementwise("neg", {x}); }
Variable operator+(const Operand& x);

Variable operator<(const Operand& x, const Operand& y);
Variable operator<=(const Operand& x, const Operand& y);
Variable operator>(const Operand& x, const Operand& y);
Variable operator>=(const Operand& x, const Operand& y);
Variable operator==(const Operand& x, const Operand& y);
Variable operator!=(const Operand& x, const Operand& y);

/// The logical ops take any dtype. They do not short-circuit: both sides are always computed.
Variable operator&&(const Operand& x, const Operand& y);
Variable operator||(const Operand& x, const Operand& y);
Variable operator!(const Operand& x);
Variable logical_and(const Operand& x, const Operand& y);
Variable logical_or(const Operand& x, const Operand& y);
Variable logical_xor(const Operand& x, const Operand& y);
Variable logical_not(const Operand& x);

/// Bit operations take integers and bools. There is no `^`, which would read as a power.
inline Variable operator&(const Operand& x, const Operand& y) { return detail::elementwise("bitwise_and", {x, y}); }
inline Variable operator|(const Operand& x, const Operand& y) { return detail::elementwise("bitwise_or", {x, y}); }
Variable operator~(const Operand& x);
inline Variable bitwise_xor(const Operand& x, const Operand& y) { return detail::elementwise("bitwise_xor", {x, y}); }
/// A count that is negative, or not less than the dtype's width, shifts all the bits out. `right_shift` keeps the sign.
inline Variable left_shift(const Operand& x, const Operand& count) {
  return detail::elementwise("left_shift", {x, count});
}
inline Variable right_shift(const Operand& x, const Operand& count) {
  return detail::elementwise("right_shift", {x, count});
}

/// The quotient rounded down. An integer divisor of 0 is a ValueError, here and in `mod`.
inline Variable floor_div(const Operand& x, const Operand& y) { return detail::elementwise("floor_div", {x, y}); }
/// The remainder with the divisor's sign.
inline Variable mod(const Operand& x, const Operand& y) { return detail::elementwise("mod", {x, y}); }
/// The remainder with the dividend's sign, as a float.
inline Variable fmod(const Operand& x, const Operand& y) { return detail::elementwise("fmod", {x, y}); }
/// A negative integer power of an integer is a ValueError.
inline Variable pow(const Operand& x, const Operand& y) { return detail::elementwise("pow", {x, y}); }
inline Variable atan2(const Operand& y, const Operand& x) { return detail::elementwise("atan2", {y, x}); }

/// The result is NaN if either operand is NaN. In a tie, each operand gets half of the gradient.
inline Variable maximum(const Operand& x, const Operand& y) { return detail::elementwise("maximum", {x, y}); }
inline Variable minimum(const Operand& x, const Operand& y) { return detail::elementwise("minimum", {x, y}); }
/// If one operand is NaN, the result is the other operand.
Variable fmax(const Operand& x, const Operand& y);
Variable fmin(const Operand& x, const Operand& y);

inline Variable abs(const Operand& x) { return detail::elementwise("abs", {x}); }
Variable fabs(const Operand& x);
inline Variable sign(const Operand& x) { return detail::elementwise("sign", {x}); }
inline Variable square(const Operand& x) { return detail::elementwise("square", {x}); }
inline Variable sqrt(const Operand& x) { return detail::elementwise("sqrt", {x}); }
inline Variable cbrt(const Operand& x) { return detail::elementwise("cbrt", {x}); }
inline Variable reciprocal(const Operand& x) { return detail::elementwise("reciprocal", {x}); }

inline Variable exp(const Operand& x) { return detail::elementwise("exp", {x}); }
inline Variable exp2(const Operand& x) { return detail::elementwise("exp2", {x}); }
inline Variable expm1(const Operand& x) { return detail::elementwise("expm1", {x}); }
inline Variable log(const Operand& x) { return detail::elementwise("log", {x}); }
inline Variable log2(const Operand& x) { return detail::elementwise("log2", {x}); }
inline Variable log10(const Operand& x) { return detail::elementwise("log10", {x}); }
inline Variable log1p(const Operand& x) { return detail::elementwise("log1p", {x}); }
/// log(1 - e^x): -inf at 0, and NaN above it.
inline Variable log1mexp(const Operand& x) { return detail::elementwise("log1mexp", {x}); }

inline Variable sin(const Operand& x) { return detail::elementwise("sin", {x}); }
inline Variable cos(const Operand& x) { return detail::elementwise("cos", {x}); }
inline Variable tan(const Operand& x) { return detail::elementwise("tan", {x}); }
inline Variable asin(const Operand& x) { return detail::elementwise("asin", {x}); }
inline Variable acos(const Operand& x) { return detail::elementwise("acos", {x}); }
inline Variable atan(const Operand& x) { return detail::elementwise("atan", {x}); }
inline Variable sinh(const Operand& x) { return detail::elementwise("sinh", {x}); }
inline Variable cosh(const Operand& x) { return detail::elementwise("cosh", {x}); }
inline Variable tanh(const Operand& x) { return detail::elementwise("tanh", {x}); }
inline Variable asinh(const Operand& x) { return detail::elementwise("asinh", {x}); }
inline Variable acosh(const Operand& x) { return detail::elementwise("acosh", {x}); }
inline Variable atanh(const Operand& x) { return detail::elementwise("atanh", {x}); }

inline Variable erf(const Operand& x) { return detail::elementwise("erf", {x}); }
inline Variable erfc(const Operand& x) { return detail::elementwise("erfc", {x}); }
/// e^(x^2) erfc(x), which stays in range where `erfc` underflows.
inline Variable erfcx(const Operand& x) { return detail::elementwise("erfcx", {x}); }
/// The inverse of `erf`: infinite at -1 and 1, and NaN beyond them.
inline Variable erfinv(const Operand& x) { return detail::elementwise("erfinv", {x}); }
inline Variable lgamma(const Operand& x) { return detail::elementwise("lgamma", {x}); }
inline Variable digamma(const Operand& x) { return detail::elementwise("digamma", {x}); }

/// 1 / (1 + e^-x)
inline Variable sigmoid(const Operand& x) { return detail::elementwise("sigmoid", {x}); }
/// log(1 + e^x)
inline Variable softplus(const Operand& x) { return detail::elementwise("softplus", {x}); }
/// log(e^x + e^y)
inline Variable logaddexp(const Operand& x, const Operand& y) { return detail::elementwise("logaddexp", {x, y}); }
/// x / (1 + |x|)
inline Variable softsign(const Operand& x) { return detail::elementwise("softsign", {x}); }
/// max(x, 0), with slope 0 at 0.
inline Variable relu(const Operand& x) { return detail::elementwise("relu", {x}); }

Variable floor(const Operand& x);
Variable ceil(const Operand& x);
Variable trunc(const Operand& x);
/// To the nearest integer, halves to even.
Variable rint(const Operand& x);
/// To the nearest integer, halves away from zero.
Variable round(const Operand& x);

inline Variable isnan(const Operand& x) { return detail::elementwise("isnan", {x}); }
inline Variable isinf(const Operand& x) { return detail::elementwise("isinf", {x}); }
inline Variable isfinite(const Operand& x) { return detail::elementwise("isfinite", {x}); }

/// `x` where the condition holds, else `y`. The side not taken adds exactly 0 to every derivative.
inline Variable where(const Operand& condition, const Operand& x, const Operand& y) {
  return detail::elementwise("where", {condition, x, y});
}
/// minimum(maximum(x, low), high), with slope 1 in `x` at the bounds.
Variable clip(const Operand& x, const Operand& low, const Operand& high);
/// Integers wrap; floats truncate and saturate, and NaN gives 0.
Variable cast(const Operand& x, DType dtype);
/// The value of `value`, with the derivatives of `surrogate`. Native code computes only the parts of `surrogate` that
/// those derivatives read.
Variable straight_through(const Operand& value, const Operand& surrogate);

}  // namespace kroton
