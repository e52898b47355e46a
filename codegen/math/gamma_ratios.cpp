#include "codegen/math/gamma_ratios.h"

#include <numbers>
#include <ranges>

#include "codegen/math/coefficients.h"
#include "codegen/math/special.h"

namespace kroton::codegen::math {
namespace {

using codegen::select;

/// From here on, Stirling's series takes the place of `lgamma`.
constexpr int large = 10;
constexpr double two_pi = 2 * std::numbers::pi;

/// lgamma(x) - (x - 1/2) log(x) + x - log(2 pi) / 2
Dual stirling_correction(const Dual& x) {
  const Dual inverse = reciprocal(x);
  Dual series = x.value.like(0);
  for (const double coefficient : std::views::reverse(coefficients::stirling_tail.float64))
    series = series * (inverse * inverse) + coefficient;
  return series * inverse;
}

/// The correction at x + step minus that at x, by a divided difference of the polynomial.
Dual stirling_correction_step(const Dual& x, const Dual& step) {
  const Dual u = reciprocal(x + step);
  const Dual v = reciprocal(x);
  Dual series = x.value.like(0);
  Dual divided = series;
  for (const double coefficient : std::views::reverse(coefficients::stirling_tail.float64)) {
    divided = divided * (v * v) + series;
    series = series * (u * u) + coefficient;
  }
  return -(step * u * v) * (series + v * (u + v) * divided);
}

/// lgamma(1 + a)
Dual lgamma1p(const Dual& a) {
  const Scalar near = a.value * (a.value - 1) * horner(coefficients::lgamma_factor, a.value - 1);
  return a.chain(select(a.value < 1, near, lgamma(a.value + 1)), digamma(a.value + 1));
}

/// lgamma(x + step) - lgamma(x), for a step that is under 10 or under x.
Dual lgamma_step(const Dual& x, const Dual& step) {
  // The recurrence moves x up. It multiplies the ratio of gammas by 1 + growth.
  Dual growth = x.value.like(0);
  for (int k = large - 1; k > 0; --k) {
    const Dual excess = step / (x + k);
    growth = growth + excess + growth * excess;
  }
  const Dual far = x + large;
  return (far - 0.5) * log1p(step / far) - step + step * log(far + step) + stirling_correction_step(far, step) -
         log1p(growth) - log1p(step / x);
}

Dual stirling_correction_of_beta(const Dual& a, const Dual& b) {
  return stirling_correction(a) + stirling_correction(b) - stirling_correction(a + b);
}

Scalar betaln_by_lgamma(Scalar a, Scalar b) { return lgamma(a) + lgamma(b) - lgamma(a + b); }

Scalar betaln_body(Scalar a, Scalar b) {
  static constexpr Routine by_lgamma{"betaln_by_lgamma", body<betaln_by_lgamma>, 420, Routine::Emission::Outlined};
  const Scalar p = minimum(widen(a), widen(b));
  const Scalar q = maximum(widen(a), widen(b));
  const Scalar share = 1 / (1 + q / p);
  const Scalar of_large =
      0.5 * log(two_pi / q) + stirling_correction_of_beta(p, q).value + (p - 0.5) * log(share) + q * log1p(-share);
  const Scalar positive = select(p < large, lgamma(p) - lgamma_step(q, p).value, of_large);
  const Scalar with_limits = select(p == 0, infinity, select((q == infinity) & (p > 0), -infinity, positive));
  return cast(rarely(p < 0, by_lgamma, {p, q}, with_limits), a.dtype());
}

Scalar digamma_step_body(Scalar x, Scalar step) {
  const Scalar start = widen(x);
  const Scalar gap = widen(step);
  const Scalar near = lgamma_step(Dual::varying(start), gap).slope;
  return cast(select((gap >= 0) & (gap < start), near, digamma(start + gap) - digamma(start)), x.dtype());
}

}  // namespace

Dual deviance(const Dual& a, const Dual& gap, const Dual& ratio) {
  // log(ratio) = 2 atanh(v), whose first term cancels against the gap.
  constexpr int last_power = 25;
  const Dual v = gap / (a * 2 + gap);
  Dual series = v.value.like(0);
  for (int power = last_power; power >= 3; power -= 2) series = (series + 2.0 / power) * (v * v);
  return select(abs(v.value) < 0.2, (gap - a * series) * v, gap - a * log(ratio));
}

Dual log_power_factor(const Dual& a, Scalar x) { return a * log(x) - lgamma1p(a); }

Dual log_gamma_factor(const Dual& a, Scalar x) {
  const Dual of_large = -deviance(a, Dual(x) - a, Dual(x) / a) - stirling_correction(a) - log(a * two_pi) * 0.5;
  return select(a.value < large, log_power_factor(a, x) - x, of_large);
}

Dual log_beta_factor(const Dual& a, const Dual& b, const UnitPoint& point, Scalar omits_y) {
  const Dual total = a + b;
  const Dual gap = a * point.y - b * point.x;
  const Dual of_large = log(b / total / (a * two_pi)) * 0.5 - deviance(a, -gap, total * point.x / a) -
                        deviance(b, gap, total * point.y / b) - stirling_correction_of_beta(a, b);

  const Scalar is_a_small = a.value < large;
  const Dual small = select(is_a_small, a, b);
  const Dual zero = point.x.like(0);
  const Dual of_small = a * point.log_x + select(omits_y, zero, b * point.log_y) - lgamma1p(small) +
                        lgamma_step(select(is_a_small, b, a), small) + select(is_a_small, zero, log(b / a));
  return select(small.value < large, of_small, of_large);
}

Scalar log_gamma_factor(Scalar a, Scalar x) { return log_gamma_factor(Dual(a), x).value; }

Scalar log_beta_factor(Scalar a, Scalar b, Scalar x) {
  return log_beta_factor(a, b, UnitPoint::at(x), x.pool().constant(DType::Bool, false)).value;
}

Scalar betaln(Scalar a, Scalar b) {
  static constexpr Routine routine{"betaln", body<betaln_body>, 600, Routine::Emission::Outlined};
  return call(routine, {a, b});
}

Scalar digamma_step(Scalar x, Scalar step) {
  static constexpr Routine routine{"digamma_step", body<digamma_step_body>, 700, Routine::Emission::Outlined};
  return call(routine, {x, step});
}

}  // namespace kroton::codegen::math
