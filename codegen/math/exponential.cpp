// Every exponential reduces x to n log(2) + r with |r| <= log(2) / 2, and then e^x = 2^n e^r.

#include "codegen/math/exponential.h"

#include <numbers>

#include "codegen/math/coefficients.h"
#include "codegen/math/logarithm.h"
#include "codegen/math/math.h"

namespace kroton::codegen::math {
namespace {

using std::numbers::ln2;
using std::numbers::log2e;

/// x * 2^n, in two multiplications so that `n` may reach twice as far as a float's exponent.
Scalar times_power_of_two(Scalar x, Scalar n) {
  const Exponent half = nearest_exponent(n, 0.5);
  return x * half.power * nearest_exponent(n - half.n, 1).power;
}

/// Past this exponent, in either direction, a result is 0 or infinity.
int saturating_exponent(Scalar x) { return exponent_bias.of(x) + fraction_bits.of(x) + 2; }

Exponential unguarded_exponential(Scalar x, int shift) {
  const auto [n, power] = nearest_exponent(x, log2e, shift);
  const auto [ln2_high, ln2_low] = coefficients::ln2_parts.of(x);
  return {power, expm1_of_reduced(mul_add(n, -ln2_low, mul_add(n, -ln2_high, x)))};
}

/// e^-|x|, which both sigmoid and softplus use.
Scalar decay(Scalar x) { return unguarded_exponential(max(-exponent_bias.of(x) * ln2, -abs(x)), 0).value(); }

Scalar exp_body(Scalar x) { return exponential(x).value(); }

Scalar exp2_body(Scalar x) {
  const Scalar bounded = clamp(x, -saturating_exponent(x), saturating_exponent(x));
  const Scalar n = nearest_exponent(bounded, 1).n;
  return times_power_of_two(expm1_of_reduced((bounded - n) * ln2) + 1, n);
}

Scalar expm1_body(Scalar x) { return copysign(exponential(x).minus(1), x); }

Scalar sigmoid_body(Scalar x) {
  const Scalar e = decay(x);
  return select(x < 0, e, 1) / (e + 1);
}

Scalar softplus_body(Scalar x) { return max(x, 0) + log1p_of_fraction(decay(x)); }

}  // namespace

Exponent nearest_exponent(Scalar x, double factor, int shift) {
  const double shifter = integer_shifter.of(x) + exponent_bias.of(x) + shift;
  const Scalar shifted = mul_add(x, factor, shifter);
  return {shifted - shifter, bitcast(unsigned_bits(shifted) << fraction_bits.of(x), x.dtype())};
}

Scalar expm1_of_reduced(Scalar r) { return mul_add(r * r, evaluate(coefficients::exp_tail, r), r); }

Exponential exponential(Scalar x, int shift) {
  const int bias = exponent_bias.of(x);
  const auto [scale, excess] =
      unguarded_exponential(clamp(x, (-bias - shift) * ln2, (bias - shift + 1.25) * ln2), shift);
  // The largest results have a scale that overflows and a negative excess. The largest finite float is close enough to
  // that scale.
  return {min(scale, largest_finite.of(x)), excess};
}

Scalar expm1_of_modest_negative(Scalar x) {
  // The error of n log(2) grows with n, but its effect shrinks with 2^n.
  const auto [n, power] = nearest_exponent(x, log2e);
  return Exponential{power, expm1_of_reduced(mul_add(n, -ln2, x))}.minus(1);
}

Scalar precise_exp(DoubleWord x) {
  const double limit = saturating_exponent(x.high) * ln2;
  const Scalar high = clamp(x.high, -limit, limit);
  const Scalar low = select(high == x.high, x.low, 0);
  const Scalar n = nearest_exponent(high, log2e).n;
  const auto [ln2_high, ln2_low] = coefficients::ln2_parts.of(high);
  const auto [r, r_low] = exact_sum(mul_add(n, -ln2_high, high), mul_add(n, -ln2_low, low));

  const DoubleWord linear = exact_ordered_sum(r.like(1), r);
  const Scalar rest = mul_add(r * r, evaluate(coefficients::exp_tail, r), mul_add(r_low, linear.high, linear.low));
  return times_power_of_two(linear.high + rest, n);
}

Scalar exp_of_negative(DoubleWord x) {
  const Scalar high = max(-exponent_bias.of(x.high) * ln2, x.high);
  const auto [n, power] = nearest_exponent(high, log2e);
  const auto [ln2_high, ln2_low] = coefficients::ln2_parts.of(high);
  return Exponential{power, expm1_of_reduced(mul_add(n, -ln2_high, high) + mul_add(n, -ln2_low, x.low))}.value();
}

Scalar exp(Scalar x) {
  static constexpr Routine routine{"exp", body<exp_body>, 22};
  return call(routine, {x});
}

Scalar exp2(Scalar x) {
  static constexpr Routine routine{"exp2", body<exp2_body>, 26};
  return call(routine, {x});
}

Scalar expm1(Scalar x) {
  static constexpr Routine routine{"expm1", body<expm1_body>, 24};
  return call(routine, {x});
}

Scalar sigmoid(Scalar x) {
  static constexpr Routine routine{"sigmoid", body<sigmoid_body>, 24};
  return call(routine, {x});
}

Scalar softplus(Scalar x) {
  static constexpr Routine routine{"softplus", body<softplus_body>, 40};
  return call(routine, {x});
}

}  // namespace kroton::codegen::math
