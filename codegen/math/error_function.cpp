#include "codegen/math/coefficients.h"
#include "codegen/math/exponential.h"
#include "codegen/math/math.h"

namespace kroton::codegen::math {
namespace {

/// log(erfc(a)) is smooth enough for one polynomial from 0 to where erf rounds to 1.
Scalar erf_body(Scalar x) {
  const Scalar a = min(PerWidth{4, 6}.of(x), abs(x));
  return copysign(expm1_of_modest_negative(mul_add(a, evaluate(coefficients::erf_exponent, a), -a)), x);
}

Scalar erfc_body(Scalar x) {
  const Scalar a = min(PerWidth{10.5, 27.5}.of(x), abs(x));
  // The square's rounding error would be magnified hundreds of times. That of the divisor joins it in the exponent.
  const DoubleWord square = exact_product(a, a);
  const DoubleWord divisor = exact_sum(a * 2, a.like(1));
  const Scalar leading = precise_exp({-square.high, -square.low - divisor.low / divisor.high}) / divisor.high;
  const Scalar u = a / (a + 4);
  const Scalar tail = mul_add(leading, u * horner(coefficients::erfc_factor, u - 0.5), leading);
  return select(x < 0, 2 - tail, tail);
}

/// In w = -log(1 - x^2) the function is smooth up to the last float below 1, and tends to sqrt(w).
Scalar erfinv_body(Scalar x) {
  const Scalar w = -log((1 - x) * (1 + x));
  const Scalar root = sqrt(w);
  const Scalar tail = root + horner(coefficients::erfinv_tail, 1 / root - 0.375);
  return select(w < 4, x * horner(coefficients::erfinv_factor, w), copysign(tail, x));
}

}  // namespace

Scalar erf(Scalar x) {
  static constexpr Routine routine{"erf", body<erf_body>, 45};
  return call(routine, {x});
}

Scalar erfc(Scalar x) {
  static constexpr Routine routine{"erfc", body<erfc_body>, 85, Routine::Use::Outlined};
  return call(routine, {x});
}

Scalar erfinv(Scalar x) {
  static constexpr Routine routine{"erfinv", body<erfinv_body>, 90, Routine::Use::Outlined};
  return call(routine, {x});
}

}  // namespace kroton::codegen::math
