// The error function and its relatives: erf, erfc, erfcx and erfinv.

#include <numbers>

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

/// The argument at which erfc underflows to 0. The polynomial's range ends there too.
constexpr PerWidth<double> erfc_limit{10.5, 27.5};

/// (1 + 2 a) e^(a^2) erfc(a) - 1, for `a` from 0 to that limit.
Scalar erfc_excess(Scalar a) {
  const Scalar u = a / (a + 4);
  return u * horner(coefficients::erfc_factor, u - 0.5);
}

Scalar erfc_body(Scalar x) {
  const Scalar a = min(erfc_limit.of(x), abs(x));
  // The exponential would magnify the square's rounding error hundreds of times, so that error is carried into the
  // exponent.
  const DoubleWord square = exact_product(a, a);
  const Scalar leading = exp_of_negative({-square.high, -square.low}) / mul_add(a, 2, 1);
  const Scalar tail = mul_add(leading, erfc_excess(a), leading);
  return select(x < 0, 2 - tail, tail);
}

/// Laplace's continued fraction, r(n) = 1 / (2 x + 2 (n + 1) r(n + 1)), cut off after `terms`.
Scalar continued_fraction(Scalar order, Scalar x, int terms) {
  Scalar ratio = x.like(0);
  for (int term = terms; term > 0; --term) ratio = 0.5 / mul_add(order + term, ratio, x);
  return ratio;
}

/// The fraction converges most slowly at x = 2, where this many terms are accurate to the last digit.
Scalar erfc_ratio_body(Scalar order, Scalar x) { return continued_fraction(order, x, PerWidth{22, 64}.of(x)); }

Scalar erfcx_body(Scalar x) {
  const Scalar a = min(erfc_limit.of(x), abs(x));
  const Scalar near = (erfc_excess(a) + 1) / mul_add(a, 2, 1);
  const Scalar far = std::numbers::inv_sqrtpi / (x + continued_fraction(x.like(1), x, PerWidth{4, 7}.of(x)));
  return select(x < 0, 2 * precise_exp(exact_product(a, a)) - near, select(x > a, far, near));
}

/// As a function of w = -log(1 - x^2), erfinv is smooth up to the last float below 1, and tends to sqrt(w).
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
  static constexpr Routine routine{"erfc", body<erfc_body>, 85, Routine::Emission::Outlined};
  return call(routine, {x});
}

Scalar erfcx(Scalar x) {
  static constexpr Routine routine{"erfcx", body<erfcx_body>, 110, Routine::Emission::Outlined};
  return call(routine, {x});
}

Scalar erfc_ratio(Scalar order, Scalar x) {
  static constexpr Routine routine{"erfc_ratio", body<erfc_ratio_body>, 190, Routine::Emission::Outlined};
  return call(routine, {order, x});
}

Scalar erfinv(Scalar x) {
  static constexpr Routine routine{"erfinv", body<erfinv_body>, 90, Routine::Emission::Outlined};
  return call(routine, {x});
}

}  // namespace kroton::codegen::math
