// Functions whose results are whole numbers: rounding, conversion and integer powers.

#include <cmath>

#include "codegen/math/floats.h"
#include "codegen/math/math.h"

namespace kroton::codegen::math {
namespace {

/// How many bits an integer dtype has, apart from its sign.
int value_bits(DType dtype) { return 8 * size_of(dtype) - (is_signed_integer(dtype) ? 1 : 0); }

Scalar integer_pow_body(Scalar x, Scalar y) {
  Scalar result = x.like(1);
  for (int bit = 0; bit < value_bits(y.dtype()); ++bit) {
    result = select(((y >> bit) & 1) != 0, result * x, result);
    x = x * x;
  }
  return result;
}

}  // namespace

Scalar round(Scalar x) {
  // Adding exactly 1/2 would round the float just below 1/2 up to 1.
  constexpr PerWidth almost_half{0.5 - 0x1p-25, 0.5 - 0x1p-54};
  return copysign(floor(abs(x) + almost_half.of(x)), x);
}

Scalar integer_pow(Scalar x, Scalar y) {
  static constexpr Routine routine{"integer_pow", body<integer_pow_body>, 300, Routine::Emission::Outlined};
  // For a known exponent the selects fold away, and leave only the products that the exponent needs.
  return y.is_constant() ? integer_pow_body(x, y) : call(routine, {x, y});
}

Scalar convert(Scalar x, DType dtype) {
  if (!is_float(x.dtype()) || !is_integer(dtype)) return cast(x, dtype);
  const int bits = value_bits(dtype);
  const double past_largest = std::ldexp(1.0, bits);
  const Scalar largest = x.pool().from_bits(dtype, ~std::uint64_t{0} >> (64 - bits));
  const Scalar bounded_below = is_signed_integer(dtype) ? select(is_nan(x), 0, max(x, -past_largest)) : max(x, 0);
  return select(x >= past_largest, largest, cast(bounded_below, dtype));
}

}  // namespace kroton::codegen::math
