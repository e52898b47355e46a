#include "codegen/math/floats.h"

#include <bit>

namespace kroton::codegen::math {
namespace {

/// Evaluates the polynomial whose coefficients are every `stride`th entry of `coefficients`.
Scalar strided_horner(std::span<const double> coefficients, std::size_t stride, Scalar x) {
  if (coefficients.size() <= stride) return x.like(coefficients.front());
  return mul_add(strided_horner(coefficients.subspan(stride), stride, x), x, coefficients.front());
}

Scalar estrin_of(std::span<const double> coefficients, Scalar x) {
  if (coefficients.size() <= 3) return strided_horner(coefficients, 1, x);
  const std::size_t low = std::bit_floor(coefficients.size() - 1);
  Scalar power = x;
  for (std::size_t exponent = 1; exponent < low; exponent *= 2) power = power * power;
  return mul_add(estrin_of(coefficients.subspan(low), x), power, estrin_of(coefficients.first(low), x));
}

/// Splits `x` into two floats of half the precision each, so that any product of such halves is exact.
DoubleWord split(Scalar x) {
  const std::uint64_t last_place = std::uint64_t{1} << (fraction_bits.of(x) / 2 + 1);
  const Scalar high = bitcast((unsigned_bits(x) + last_place / 2) & ~(last_place - 1), x.dtype());
  return {high, x - high};
}

}  // namespace

Scalar unsigned_bits(Scalar x) { return bitcast(x, integer_dtype(size_of(x.dtype()), false)); }

std::uint64_t fraction_mask(Scalar x) { return (std::uint64_t{1} << fraction_bits.of(x)) - 1; }

Scalar flip_sign(Scalar x, Scalar bits) {
  return bitcast(unsigned_bits(x) ^ (bits & unsigned_bits(x.like(-0.0))), x.dtype());
}

Scalar unit_scale(Scalar magnitude) {
  const double smallest = smallest_normal.of(magnitude);
  const Scalar in_range = min(max(magnitude, smallest), 1 / smallest);
  const Scalar exponent = unsigned_bits(in_range) & unsigned_bits(magnitude.like(infinity));
  return bitcast(2 * unsigned_bits(magnitude.like(1)) - exponent, magnitude.dtype());
}

Scalar clamp(Scalar x, double low, double high) { return min(high, max(low, x)); }

Scalar horner(const Polynomial& polynomial, Scalar x) { return strided_horner(polynomial.of(x), 1, x); }

Scalar estrin(const Polynomial& polynomial, Scalar x) { return estrin_of(polynomial.of(x), x); }

Scalar evaluate(const Polynomial& polynomial, Scalar x) {
  // The odd and the even powers form two independent chains. The constant comes last, so that it is rounded once.
  const std::span<const double> coefficients = polynomial.of(x);
  const Scalar odd = strided_horner(coefficients.subspan(1), 2, x * x);
  const Scalar even = strided_horner(coefficients.subspan(2), 2, x * x);
  return mul_add(mul_add(even, x, odd), x, coefficients.front());
}

DoubleWord exact_sum(Scalar a, Scalar b) {
  const Scalar sum = a + b;
  const Scalar from_b = sum - a;
  return {sum, (a - (sum - from_b)) + (b - from_b)};
}

DoubleWord exact_ordered_sum(Scalar a, Scalar b) {
  const Scalar sum = a + b;
  return {sum, b - (sum - a)};
}

DoubleWord exact_product(Scalar a, Scalar b) {
  const Scalar product = a * b;
  if (a.pool().features().fused_multiply_add) return {product, mul_add(a, b, -product)};
  // Dekker's product.
  const auto [a_high, a_low] = split(a);
  const auto [b_high, b_low] = split(b);
  return {product, (a_high * b_high - product) + a_high * b_low + a_low * b_high + a_low * b_low};
}

DoubleWord operator*(DoubleWord a, DoubleWord b) {
  const auto [high, low] = exact_product(a.high, b.high);
  return {high, mul_add(a.high, b.low, mul_add(a.low, b.high, low))};
}

DoubleWord double_word_like(Scalar x, std::span<const double> parts) { return {x.like(parts[0]), x.like(parts[1])}; }

}  // namespace kroton::codegen::math
