// Every logarithm reduces x to 2^k (1 + f) with sqrt(1/2) <= 1 + f < sqrt(2), and then log(x) = k log(2) + log(1 + f).

#include "codegen/math/logarithm.h"

#include <cmath>
#include <numbers>

#include "codegen/math/coefficients.h"
#include "codegen/math/exponential.h"
#include "codegen/math/math.h"

namespace kroton::codegen::math {
namespace {

using std::numbers::ln2;

struct Reduced {
  /// The negation lets log1p(-0) keep its sign: the product of +0 and -log(2) is -0, which changes no sum.
  Scalar minus_k;
  Scalar f;
};

/// The k of a normal `x`, shifted to the place of the exponent.
Scalar exponent_field(Scalar x) {
  return (unsigned_bits(x) - unsigned_bits(x.like(std::numbers::sqrt2 / 2))) & ~fraction_mask(x);
}

/// x / 2^k, where both are normal or k is 0.
Scalar without_exponent(Scalar x, Scalar field) { return bitcast(unsigned_bits(x) - field, x.dtype()); }

/// origin + k, where `origin` is `exponent_origin`. Setting a float's low bits converts an integer without a conversion
/// instruction.
Scalar counted_from_origin(Scalar field, Scalar origin) {
  return bitcast((field >> fraction_bits.of(origin)) ^ unsigned_bits(origin), origin.dtype());
}

/// A float that is a whole number and has one low bit set, at the place of the shifted field's sign bit. Flipping that
/// bit adds a bias to the field.
Scalar exponent_origin(Scalar x) { return x.like(integer_shifter.of(x) + 2 * (exponent_bias.of(x) + 1)); }

Reduced reduce_normal(Scalar x) {
  const Scalar field = exponent_field(x);
  const Scalar origin = exponent_origin(x);
  return {origin - counted_from_origin(field, origin), without_exponent(x, field) - 1};
}

Reduced reduce(Scalar x) {
  const int boost = fraction_bits.of(x);
  const Scalar denormal = x < smallest_normal.of(x);
  const auto [minus_k, f] = reduce_normal(select(denormal, x * std::ldexp(1.0, boost), x));
  return {select(denormal, minus_k + boost, minus_k), f};
}

/// Reduces 1 + x without rounding it: f = x / 2^k - (1 - 1 / 2^k).
Reduced reduce_one_plus(Scalar x) {
  const Scalar field = exponent_field(x + 1);
  const Scalar origin = exponent_origin(x);
  // 4 / 2^k is a normal float for every k, whereas 1 / 2^k can be denormal.
  const Scalar offset = mul_add(without_exponent(x.like(4), field), -0.25, 1);
  return {origin - counted_from_origin(field, origin), without_exponent(x, field) - offset};
}

/// log(1 + f) = 2 atanh(s) with s = f / (2 + f). Writing 2 s as f - s f leaves the leading term exact.
Scalar log1p_by_quotient(Scalar f, const Polynomial& tail) {
  const Scalar s = f / (f + 2);
  const Scalar z = s * s;
  return mul_add(-s, mul_add(-z, evaluate(tail, z), f), f);
}

/// In float64 a division costs less than the dozen more terms that a plain polynomial would need.
Scalar log1p_of_reduced(Scalar f) {
  if (is_float32(f)) return mul_add(f * f, evaluate(coefficients::log_tail, f), f);
  return log1p_by_quotient(f, coefficients::log_tail);
}

Scalar natural_log(Reduced x) { return mul_add(x.minus_k, -ln2, log1p_of_reduced(x.f)); }

/// `usual` if `x` is positive and finite. Otherwise the result of every logarithm: -infinity, infinity or NaN.
Scalar with_special_cases(Scalar x, Scalar usual) {
  return select(x >= 0, select(x == 0, -infinity, select(x == infinity, x, usual)), not_a_number);
}

Scalar log_of_any(Scalar x) { return with_special_cases(x, natural_log(reduce(x))); }

Scalar log_body(Scalar x) {
  static constexpr Routine unusual{"unusual_log", body<log_of_any>, 30, Routine::Emission::Outlined};
  return rarely(~((x >= smallest_normal.of(x)) & (x < infinity)), unusual, {x}, natural_log(reduce_normal(x)));
}

Scalar log1p_body(Scalar x) { return with_special_cases(x + 1, natural_log(reduce_one_plus(x))); }

/// Near 0, expm1 computes 1 - e^x accurately. Further out, log1p computes the logarithm accurately.
Scalar log1mexp_body(Scalar x) { return select(x > -ln2, log(-expm1(x)), log1p(-exp(x))); }

Scalar log2_body(Scalar x) {
  const auto [minus_k, f] = reduce(x);
  return with_special_cases(x, mul_add(log1p_of_reduced(f), std::numbers::log2e, -minus_k));
}

/// The extra precision makes powers of ten exact.
Scalar log10_body(Scalar x) {
  if (is_float32(x)) return cast(log_body(widen(x)) * std::numbers::log10e, x.dtype());
  return with_special_cases(x, (precise_log(x) * double_word_like(x, coefficients::log10e_parts)).rounded());
}

/// The exponential turns the absolute error of y log(x) into a relative error, so the product needs ten more bits.
Scalar pow_of_magnitude(Scalar x, Scalar y) {
  if (is_float32(x)) return cast(exp(widen(y) * log_body(widen(x))), x.dtype());
  const DoubleWord log_x = precise_log(x);
  const auto [high, low] = exact_product(y, log_x.high);
  return precise_exp({high, mul_add(y, log_x.low, low)});
}

Scalar pow_body(Scalar x, Scalar y) {
  const Scalar whole = rint(y) == y;
  const Scalar odd = whole & (rint(y * 0.5) != y * 0.5);
  const Scalar unit = (y == 0) | (x == 1) | ((x == -1) & whole);
  const Scalar magnitude = select(unit, 1, pow_of_magnitude(abs(x), y));
  const Scalar complex = (x < 0) & (x > -infinity) & ~whole;
  return select(complex, not_a_number, select(odd, copysign(magnitude, x), magnitude));
}

constexpr Routine pow_routine{"pow", body<pow_body>, 140, Routine::Emission::Outlined};

/// log2(x) with about 28 bits, for a normal float32. It needs a fused multiply-add.
DoubleWord extended_log2(Scalar x) {
  const auto [minus_k, f] = reduce_normal(x);
  const Scalar inverse = 1 / (f + 2);
  const Scalar s = f * inverse;
  const Scalar s_low = mul_add(-s, f, mul_add(s, -2, f)) * inverse;

  // log2(1 + f) = c (s + s^3 / 3 + s^5 / 5 + ...), where c = 2 log2(e)
  constexpr double c = 2 * std::numbers::log2e;
  constexpr double c_high = static_cast<float>(c);
  const Scalar z = s * s;
  const Scalar tail = mul_add(mul_add(mul_add(z, c / 9, c / 7), z, c / 5), z, c / 3);
  const Scalar high = mul_add(s, c_high, -minus_k);
  const Scalar lost = mul_add(s, c_high, -minus_k - high);
  return {high, mul_add(s, mul_add(z, tail, c - c_high), mul_add(s_low, c_high, lost))};
}

/// Stays in float32, which has twice the lanes. That is accurate enough for the usual exponents and results. A whole
/// exponent takes the long way, so that a power which is representable comes out exactly.
Scalar pow_in_float32(Scalar x, Scalar y) {
  constexpr double max_exponent = 32;
  const auto [high, low] = extended_log2(x);
  const Scalar rough = y * (high + low);
  const auto [n, power] = nearest_exponent(rough, 1);
  const Scalar fraction = mul_add(y, low, mul_add(y, high, -n));
  const Scalar magnitude = mul_add(expm1_of_reduced(fraction * ln2), power, power);

  const Scalar vanishes = (x == 0) & (y > 0);
  const Scalar is_in_range = (x >= smallest_normal.of(x)) & (x < infinity) & (abs(y) <= max_exponent) &
                             (abs(rough) <= exponent_bias.of(x) - 2);
  return rarely(~(is_in_range | vanishes) | (rint(y) == y), pow_routine, {x, y}, select(vanishes, 0, magnitude));
}

Scalar whole_pow_body(Scalar x, Scalar y) {
  const int bits = is_float32(x) ? 6 : 8;
  const Scalar count = cast(min(abs(y), (1 << bits) - 1), DType::Int32);
  Scalar power = x.like(1);
  Scalar square = x;
  for (int bit = 0; bit < bits; ++bit) {
    power = select((count & (1 << bit)) != 0, power * square, power);
    square = square * square;
  }
  return rarely(cast(count, y.dtype()) != abs(y), pow_routine, {x, y}, select(y < 0, 1 / power, power));
}

}  // namespace

Scalar log1p_of_fraction(Scalar f) {
  if (is_float32(f)) return f * mul_add(f, horner(coefficients::softplus_tail, f), 1);
  return log1p_by_quotient(f, coefficients::softplus_tail);
}

DoubleWord precise_log(Scalar x) {
  const auto [minus_k, f] = reduce(x);
  const DoubleWord divisor = exact_ordered_sum(f.like(2), f);
  const Scalar inverse = 1 / divisor.high;
  const Scalar quotient = f * inverse;
  const DoubleWord back = exact_product(quotient, divisor.high);
  const DoubleWord s{quotient, mul_add(-quotient, divisor.low, (f - back.high) - back.low) * inverse};

  // log(1 + f) = 2 s + s^3 (2/3 + s^2 p(s^2))
  const DoubleWord z = s * s;
  const DoubleWord two_thirds = double_word_like(x, coefficients::two_thirds_parts);
  const Scalar tail = evaluate(coefficients::precise_log_tail, z.high);
  const DoubleWord factor =
      exact_ordered_sum(two_thirds.high, mul_add(z.high, tail, mul_add(z.low, tail, two_thirds.low)));
  const DoubleWord cubic = s * z * factor;

  const auto [ln2_high, ln2_low] = coefficients::ln2_parts.of(x);
  const DoubleWord linear = exact_ordered_sum(minus_k * -ln2_high, s.high * 2);
  const DoubleWord sum = exact_ordered_sum(linear.high, cubic.high);
  const Scalar rest = mul_add(minus_k, -ln2_low, mul_add(s.low, 2, cubic.low) + (linear.low + sum.low));
  const auto [high, low] = exact_ordered_sum(sum.high, rest);
  return {with_special_cases(x, high), low};
}

Scalar log(Scalar x) {
  static constexpr Routine routine{"log", body<log_body>, 30};
  return call(routine, {x});
}

Scalar log2(Scalar x) {
  static constexpr Routine routine{"log2", body<log2_body>, 30};
  return call(routine, {x});
}

Scalar log10(Scalar x) {
  static constexpr Routine routine{"log10", body<log10_body>, 80, Routine::Emission::Outlined};
  return call(routine, {x});
}

Scalar log1p(Scalar x) {
  static constexpr Routine routine{"log1p", body<log1p_body>, 30};
  return call(routine, {x});
}

Scalar log1mexp(Scalar x) {
  static constexpr Routine routine{"log1mexp", body<log1mexp_body>, 105, Routine::Emission::Outlined};
  return call(routine, {x});
}

Scalar pow(Scalar x, Scalar y) {
  // Where one base meets many exponents, the power is written out, so that the base's logarithm can leave their loop.
  const bool shares_base = (y.axes() & ~x.axes()) != 0;
  if (!is_float32(x) || !x.pool().features().fused_multiply_add)
    return shares_base ? pow_body(x, y) : call(pow_routine, {x, y});
  static constexpr Routine narrow_routine{"narrow_pow", body<pow_in_float32>, 55};
  return shares_base ? pow_in_float32(x, y) : call(narrow_routine, {x, y});
}

Scalar whole_pow(Scalar x, Scalar y) {
  static constexpr Routine routine{"whole_pow", body<whole_pow_body>, 35};
  return call(routine, {x, y});
}

}  // namespace kroton::codegen::math
