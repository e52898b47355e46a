// Remainders and floored quotients. All are exact, or round as NumPy's do.

#include "codegen/math/floats.h"
#include "codegen/math/math.h"

namespace kroton::codegen::math {
namespace {

/// The power of two at or below a normal float's magnitude.
Scalar binade(Scalar x) { return bitcast(unsigned_bits(x) & unsigned_bits(x.like(infinity)), x.dtype()); }

/// One iteration of long division in float64. The divisor must be above 0, and the remainder must be finite or NaN. An
/// iteration takes up to 25 bits of the quotient, so that their product with either half of the divisor is exact.
Scalar long_division_step(std::span<Scalar> state) {
  const Scalar remainder = state[0];
  const Scalar divisor = state[1];
  const Scalar normal = select(divisor < smallest_normal.float64, divisor * 0x1p52, divisor);
  const Scalar significand =
      bitcast((unsigned_bits(normal) & fraction_mask(normal)) | unsigned_bits(normal.like(1)), normal.dtype());
  const Scalar aligned = max(significand * 0x1p-24 * binade(remainder), divisor);
  const Scalar high = bitcast(unsigned_bits(aligned) >> 27 << 27, aligned.dtype());
  const Scalar digit = floor(remainder / aligned);
  const Scalar rest = mul_add(-digit, aligned - high, mul_add(-digit, high, remainder));
  // The rounded quotient can be too large by 1.
  state[0] = select(remainder >= divisor, select(rest < 0, rest + aligned, rest), remainder);
  return state[0] >= divisor;
}

Scalar fmod_body(Scalar x, Scalar y) {
  static constexpr Iteration long_division{"long_division", long_division_step, 22};
  const Scalar dividend = abs(widen(x));
  const Scalar divisor = abs(widen(y));
  const Scalar start = select((dividend < infinity) & (divisor > 0), dividend, not_a_number);
  return copysign(cast(iterate(long_division, {start, divisor}), x.dtype()), x);
}

/// Whether the truncated quotient that left this remainder lies above the floored one.
Scalar overshoots(Scalar remainder, Scalar divisor) { return (remainder != 0) & ((remainder < 0) ^ (divisor < 0)); }

Scalar float_mod_body(Scalar x, Scalar y) {
  const Scalar remainder = fmod(x, y);
  return copysign(select(overshoots(remainder, y), remainder + y, remainder), y);
}

Scalar float_floor_div_body(Scalar x, Scalar y) {
  const Scalar remainder = fmod(x, y);
  const Scalar truncated = (x - remainder) / y;
  // This is a whole number, apart from rounding errors.
  const Scalar quotient = select(overshoots(remainder, y), truncated - 1, truncated);
  const Scalar whole = select(quotient - floor(quotient) > 0.5, floor(quotient) + 1, floor(quotient));
  return select(y == 0, x / y, copysign(whole, x / y));
}

/// `y`, with 1 in place of any divisor that could trap.
Scalar safe_divisor(Scalar y) { return select(is_signed_integer(y.dtype()) ? (y == 0) | (y == -1) : y == 0, 1, y); }

Scalar integer_floor_div(Scalar x, Scalar y) {
  const Scalar truncated = x / safe_divisor(y);
  if (!is_signed_integer(x.dtype())) return truncated;
  return select(y == -1, -x, truncated - cast(overshoots(x % safe_divisor(y), y), x.dtype()));
}

/// No CPU divides vectors of integers, except by a constant. Arithmetic on extents and positions stays as it is, since
/// the compiler reasons about it.
bool is_faster_in_floats(Scalar x, Scalar y) {
  const ArithmeticFeatures features = x.pool().features();
  return features.rounding && !y.is_constant() && (x.axes() | y.axes()) != 0 && (x.reads_memory() || y.reads_memory());
}

/// The floor of a float64 quotient is exact for integers of up to 50 bits.
Scalar floor_div_in_floats(Scalar x, Scalar y) {
  static constexpr Routine of_large{"integer_floor_div", body<integer_floor_div>, 30, Routine::Emission::LaneByLane};
  const Scalar divisor = select(y == 0, 1, y);
  const Scalar shifter = x.pool().constant(DType::Float64, integer_shifter.float64);
  const auto as_integer = [&](Scalar whole) { return cast(bits_of(whole + shifter) - bits_of(shifter), x.dtype()); };
  if (size_of(x.dtype()) < 8) return as_integer(floor(widen(x) / widen(divisor)));

  const auto as_float = [&](Scalar n) {
    return bitcast(cast(n, DType::Int64) + bits_of(shifter), DType::Float64) - shifter;
  };
  constexpr std::int64_t limit = std::int64_t{1} << 50;
  const std::int64_t bias = is_signed_integer(x.dtype()) ? limit : 0;
  const Scalar is_large = cast((x + bias) | (y + bias), DType::UInt64) >= limit + bias;
  return rarely(is_large, of_large, {x, y}, as_integer(floor(as_float(x) / as_float(divisor))));
}

}  // namespace

Scalar fmod(Scalar x, Scalar y) {
  static constexpr Routine routine{"fmod", body<fmod_body>, 55, Routine::Emission::Outlined};
  return call(routine, {x, y});
}

Scalar floor_div(Scalar x, Scalar y) {
  static constexpr Routine of_floats{"floor_div", body<float_floor_div_body>, 75, Routine::Emission::Outlined};
  if (is_float(x.dtype())) return call(of_floats, {x, y});
  return is_faster_in_floats(x, y) ? floor_div_in_floats(x, y) : integer_floor_div(x, y);
}

Scalar mod(Scalar x, Scalar y) {
  static constexpr Routine of_floats{"mod", body<float_mod_body>, 65, Routine::Emission::Outlined};
  if (is_float(x.dtype())) return call(of_floats, {x, y});
  if (is_faster_in_floats(x, y)) return x - floor_div_in_floats(x, y) * select(y == 0, 1, y);
  const Scalar remainder = x % safe_divisor(y);
  return is_signed_integer(x.dtype()) ? select(overshoots(remainder, y), remainder + y, remainder) : remainder;
}

}  // namespace kroton::codegen::math
