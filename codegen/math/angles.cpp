#include "codegen/math/angles.h"

#include <numbers>

#include "codegen/math/coefficients.h"

namespace kroton::codegen::math {
namespace {

using std::numbers::pi;

constexpr Table two_over_pi{"two_over_pi", coefficients::two_over_pi_words};

/// x - n pi / 2, by Cody and Waite's method. The parts of pi / 2 are all positive, which preserves the sign of a zero.
Scalar subtract_quadrants(Scalar x, Scalar n) {
  if (x.pool().features().fused_multiply_add) {
    for (const double part : coefficients::half_pi_parts.of(x)) x = mul_add(n, -part, x);
    return x;
  }
  const auto product = [&](int part) { return widen(n) * -coefficients::half_pi_short_parts.at(part); };
  const DoubleWord second = exact_ordered_sum(widen(x) + product(0), product(1));
  if (is_float32(x)) return cast(second.high + product(2), x.dtype());
  const DoubleWord third = exact_ordered_sum(second.high, product(2));
  return third.high + (second.low + third.low + product(3));
}

/// The high 64 bits of a * b, for a < 2^63.
Scalar multiply_high(Scalar a, Scalar b) {
  constexpr std::uint64_t low_half = 0xFFFFFFFF;
  const Scalar first = (a >> 32) * (b & low_half) + (((a & low_half) * (b & low_half)) >> 32);
  const Scalar second = (a & low_half) * (b >> 32) + (first & low_half);
  return (a >> 32) * (b >> 32) + (first >> 32) + (second >> 32);
}

/// A number from 0 to 4, with 126 bits after the point.
struct FixedPoint {
  Scalar high;
  Scalar low;
};

/// x * 2 / pi modulo 4 for a float64 x >= 1, by Payne and Hanek's method. Only a window of 192 bits of 2 / pi is used:
/// the bits above the window add multiples of 4, and the bits below it add too little to matter.
FixedPoint count_quadrants(Scalar x) {
  const Scalar significand = (unsigned_bits(x) & fraction_mask(x)) | (fraction_mask(x) + 1);
  // Bit number 62 of the table has the weight 2. So the window starts at that bit when the significand's last place has
  // the weight 1.
  const Scalar start = (unsigned_bits(x) >> fraction_bits.of(x)) - (exponent_bias.of(x) + fraction_bits.of(x) - 62);
  const auto entry = [&](int i) { return lookup(two_over_pi, bitcast(start >> 6, DType::Int64) + i); };
  const auto window = [&](int i) { return (entry(i) << (start & 63)) | (entry(i + 1) >> 1 >> (~start & 63)); };

  const Scalar middle = significand * window(1);
  const Scalar low = middle + multiply_high(significand, window(2));
  const Scalar carry = cast(low < middle, DType::UInt64);
  return {significand * window(0) + multiply_high(significand, window(1)) + carry, low};
}

/// bits * unit - offset, where `bits` is an integer below 2^52 and `unit` is a power of two.
Scalar to_float64(Scalar bits, double unit, double offset = 0) {
  const Scalar shifter = bits.pool().constant(DType::Float64, unit * 0x1p52);
  return bitcast(bits | unsigned_bits(shifter), DType::Float64) - (shifter + offset);
}

Scalar is_odd(Scalar quadrant) { return (quadrant & 1) != 0; }

/// 1 in quadrants 0 and 1, and -1 in the others.
Scalar sign_in(Scalar quadrant, Scalar like) {
  return flip_sign(like.like(1), quadrant << (8 * size_of(like.dtype()) - 2));
}

/// first * (1 + z * tail). The polynomial `tail` has the longest latency, so all the other work is done on `first`.
Scalar with_tail(Scalar first, Scalar z, Scalar tail) {
  // Adding 0 keeps the sign of a zero `first`, since every tail is negative.
  return mul_add(mul_add(first, z, 0), tail, first);
}

}  // namespace

Scalar is_huge_angle(Scalar x) { return abs(x) > PerWidth{0x1p17, 0x1p20}.of(x); }

Angle Angle::from_radians(Scalar x) {
  const Scalar shifted = mul_add(x, 2 / pi, integer_shifter.of(x));
  return {unsigned_bits(shifted), subtract_quadrants(x, shifted - integer_shifter.of(x))};
}

Angle Angle::from_huge_radians(Scalar x) {
  const auto [high, low] = count_quadrants(max(abs(widen(x)), 1));
  // Adding half a quadrant turns truncation into rounding. Then the fraction converts exactly, 52 bits at a time.
  const Scalar centred = high + (std::uint64_t{1} << 61);
  const Scalar first = to_float64(centred << 2 >> 12, 0x1p-52, 0.5);
  const Scalar second = to_float64((centred << 54 >> 12) | (low >> 22), 0x1p-104);
  const Scalar third = to_float64(low << 42 >> 12, 0x1p-156);
  const auto [fraction, rest] = exact_ordered_sum(first, second);
  const DoubleWord half_pi = double_word_like(first, coefficients::half_pi_parts.float64);
  const Scalar remainder = cast((DoubleWord{fraction, rest + third} * half_pi).rounded(), x.dtype());

  const Scalar quadrant = cast(centred >> 62, unsigned_bits(x).dtype());
  const Scalar nan_if_infinite = x * 0;
  return {select(x < 0, -quadrant, quadrant), flip_sign(remainder, unsigned_bits(x)) + nan_if_infinite};
}

Angle Angle::from_half_turns(Scalar x) {
  const Scalar shifted = mul_add(x, 2, integer_shifter.of(x));
  return {unsigned_bits(shifted), mul_add(shifted - integer_shifter.of(x), -0.5, x) * pi};
}

Scalar Angle::sine() const {
  const Scalar z = remainder * remainder;
  return with_tail(select(is_odd(quadrant), 1, remainder) * sign_in(quadrant, z), z,
                   select(is_odd(quadrant), estrin(coefficients::cos_tail, z), estrin(coefficients::sin_tail, z)));
}

Scalar Angle::cosine() const { return Angle{quadrant + 1, remainder}.sine(); }

Scalar Angle::tangent() const {
  // The poles of r cot(r) are twice as far out as the poles of tan(r), so its polynomial needs far fewer terms.
  const Scalar z = remainder * remainder;
  const Scalar r_cot_r = mul_add(z, horner(coefficients::cot_tail, z), 1);
  return select(is_odd(quadrant), -r_cot_r, remainder) / select(is_odd(quadrant), remainder, r_cot_r);
}

}  // namespace kroton::codegen::math
