// The error function and its relatives: erf, erfc, erfcx, erfinv, and the normal distribution's functions.

#include <numbers>

#include "codegen/math/coefficients.h"
#include "codegen/math/exponential.h"
#include "codegen/math/math.h"
#include "codegen/math/special.h"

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
Scalar erfinv_given(Scalar x, Scalar w) {
  const Scalar root = sqrt(w);
  const Scalar tail = root + horner(coefficients::erfinv_tail, 1 / root - 0.375);
  return select(w < 4, x * horner(coefficients::erfinv_factor, w), copysign(tail, x));
}

Scalar erfinv_body(Scalar x) { return erfinv_given(x, -log((1 - x) * (1 + x))); }

constexpr double root_half = std::numbers::sqrt2 / 2;

/// e^(-x^2 / 2)
Scalar gaussian(Scalar x) {
  const Scalar a = min(erfc_limit.of(x) / root_half, abs(x));
  const DoubleWord square = exact_product(a, a);
  return exp_of_negative({-0.5 * square.high, -0.5 * square.low});
}

/// ndtr(-|x|)
Scalar normal_tail(Scalar x) {
  const Scalar a = min(erfc_limit.of(x), abs(x) * root_half);
  const Scalar leading = gaussian(x) / mul_add(a, 4, 2);
  return mul_add(leading, erfc_excess(a), leading);
}

Scalar ndtr_body(Scalar x) { return select(x < 0, normal_tail(x), 1 - normal_tail(x)); }

Scalar log_ndtr_body(Scalar x) {
  const Scalar scaled_tail = 0.5 * erfcx(abs(x) * root_half);
  return select(x < 0, log(scaled_tail) - 0.5 * x * x, log1p(-scaled_tail * gaussian(x)));
}

/// The y at which erfc(y) is e^-t, for t past the range of erfinv's polynomials. It is found by Newton's method.
Scalar far_erfc_root(Scalar t) {
  Scalar y = sqrt(t - 0.5 * (log(t) + log(t.like(std::numbers::pi))));
  for (int step = 0; step < 3; ++step) {
    const Scalar scaled = erfcx(y);
    y = mul_add(log(scaled) + mul_add(-y, y, t), scaled * (0.5 / std::numbers::inv_sqrtpi), y);
  }
  return select(t == infinity, t, y);
}

/// The quantile of p, given 2 p - 1 and the logarithm of 4 p (1 - p).
Scalar normal_quantile(Scalar centred, Scalar log_product) {
  static constexpr Routine far{"far_erfc_root", body<far_erfc_root>, 450, Routine::Emission::Outlined};
  const Scalar w = -log_product;
  const Scalar is_far = w > fraction_bits.of(w) * std::numbers::ln2;
  // Only so far out does erfc equal half of e^-w.
  const Scalar root = rarely(is_far, far, {w + std::numbers::ln2}, erfinv_given(centred, w));
  return copysign(root * std::numbers::sqrt2, centred);
}

Scalar ndtri_body(Scalar p) { return normal_quantile(mul_add(p, 2, -1), log(4 * p * (1 - p))); }

Scalar ndtri_exp_body(Scalar log_p) {
  const Scalar rest = -expm1(log_p);
  return normal_quantile(mul_add(rest, -2, 1), log_p + log(4 * rest));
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

Scalar normal_density(Scalar x) { return gaussian(x) * (std::numbers::inv_sqrtpi * root_half); }

Scalar ndtr(Scalar x) {
  static constexpr Routine routine{"ndtr", body<ndtr_body>, 85, Routine::Emission::Outlined};
  return call(routine, {x});
}

Scalar log_ndtr(Scalar x) {
  static constexpr Routine routine{"log_ndtr", body<log_ndtr_body>, 200, Routine::Emission::Outlined};
  return call(routine, {x});
}

Scalar ndtri(Scalar p) {
  static constexpr Routine routine{"ndtri", body<ndtri_body>, 95, Routine::Emission::Outlined};
  return call(routine, {p});
}

Scalar ndtri_exp(Scalar log_p) {
  static constexpr Routine routine{"ndtri_exp", body<ndtri_exp_body>, 120, Routine::Emission::Outlined};
  return call(routine, {log_p});
}

}  // namespace kroton::codegen::math
