#include "ops/elementwise/special_references.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>
#include <vector>

namespace kroton {
namespace {

using Real = long double;

/// Derivative number `order` of cot at the angle whose cotangent is `cot`, by cot' = -(1 + cot^2).
Real cotangent_derivative(int order, Real cot) {
  std::vector<Real> coefficients{0, 1};
  for (int step = 0; step < order; ++step) {
    std::vector<Real> next(coefficients.size() + 1);
    for (std::size_t power = 1; power < coefficients.size(); ++power) {
      next[power - 1] -= power * coefficients[power];
      next[power + 1] -= power * coefficients[power];
    }
    coefficients = std::move(next);
  }
  Real sum = 0;
  for (std::size_t power = coefficients.size(); power-- > 0;) sum = sum * cot + coefficients[power];
  return sum;
}

/// Steps x up by the recurrence until the asymptotic series has converged.
Real polygamma_of_positive(int order, Real x) {
  constexpr std::array<Real, 8> bernoulli{1.0L / 6,  -1.0L / 30,     1.0L / 42, -1.0L / 30,
                                          5.0L / 66, -691.0L / 2730, 7.0L / 6,  -3617.0L / 510};
  const Real n = order;
  Real sum = 0;
  for (int steps = 20 + order; steps > 0; --steps, x += 1) sum += std::tgamma(n + 1) * std::pow(x, -n - 1);
  sum += order == 0 ? -std::log(x) : std::tgamma(n) * std::pow(x, -n);
  sum += std::tgamma(n + 1) * std::pow(x, -n - 1) / 2;
  Real k = 0;
  for (const Real number : bernoulli) {
    k += 2;
    sum += number * std::tgamma(k + n) / std::tgamma(k + 1) * std::pow(x, -k - n);
  }
  return order % 2 == 0 ? -sum : sum;
}

}  // namespace

Division<double> floored_division(double x, double y) {
  double remainder = std::fmod(x, y);
  if (y == 0) return {x / y, remainder};
  double quotient = (x - remainder) / y;
  if (remainder != 0 && (remainder < 0) != (y < 0)) {
    remainder += y;
    quotient -= 1;
  }
  return {quotient == 0 ? std::copysign(0.0, x / y) : std::rint(quotient),
          remainder == 0 ? std::copysign(0.0, y) : remainder};
}

Division<std::int64_t> floored_division(std::int64_t x, std::int64_t y) {
  if (y == -1) return {static_cast<std::int64_t>(-static_cast<std::uint64_t>(x)), 0};
  if (x % y != 0 && (x < 0) != (y < 0)) return {x / y - 1, x % y + y};
  return {x / y, x % y};
}

Division<std::uint64_t> floored_division(std::uint64_t x, std::uint64_t y) { return {x / y, x % y}; }

std::uint64_t wrapping_power(std::uint64_t base, std::uint64_t exponent) {
  std::uint64_t power = 1;
  for (; exponent != 0; exponent /= 2, base *= base) {
    if (exponent % 2 == 1) power *= base;
  }
  return power;
}

double scaled_erfc(double x) {
  const Real a = x;
  if (!(a > 20)) return static_cast<double>(std::exp(a * a) * std::erfc(a));
  // The asymptotic series, whose terms here shrink by a factor of 20 or more.
  Real sum = 0;
  Real term = 1;
  for (int k = 1; k <= 20; ++k) {
    sum += term;
    term *= (0.5L - k) / (a * a);
  }
  return static_cast<double>(std::numbers::inv_sqrtpi_v<Real> * sum / a);
}

double log_of_erfc(double x) { return x < 0.5 ? std::log1p(-std::erf(x)) : std::log(scaled_erfc(x)) - x * x; }

double ratio_of_erfc_integrals(double order, double x) {
  // The integrals' recurrence is stable downwards, so the starting value soon stops mattering.
  Real ratio = 0;
  for (int step = 200; step > 0; --step) ratio = 1 / (2 * (x + (order + step) * ratio));
  return static_cast<double>(ratio);
}

double inverse_erf(double x) {
  const Real a = std::abs(x);
  if (!(a < 1)) return a == 1 ? x * HUGE_VAL : std::numeric_limits<double>::quiet_NaN();
  // Newton's method on log(erfc(y)). That function is concave, so from a start above the root the iterates only fall.
  const Real target = std::log1p(-a);
  Real y = std::min(std::sqrt(-target), -target);
  while (true) {
    const Real tail = std::erfc(y);
    const Real log_tail = y < 0.5 ? std::log1p(-std::erf(y)) : std::log(tail);
    const Real next = y + (log_tail - target) * tail * std::exp(y * y) / (2 * std::numbers::inv_sqrtpi_v<Real>);
    if (!(next < y)) return std::copysign(static_cast<double>(y), x);
    y = next;
  }
}

double log_gamma(double x) {
  int sign = 0;
  return lgamma_r(x, &sign);
}

double polygamma_of(int order, double x) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  constexpr double nan = std::numeric_limits<double>::quiet_NaN();
  constexpr Real pi = std::numbers::pi_v<Real>;
  const bool is_odd = order % 2 == 1;
  if (x > 0) return static_cast<double>(polygamma_of_positive(order, x));
  if (!std::isfinite(x)) return nan;
  if (x == 0) return is_odd ? infinity : std::copysign(infinity, -x);
  if (x == std::rint(x)) return is_odd ? infinity : nan;

  const Real mirrored = polygamma_of_positive(order, 1 - static_cast<Real>(x));
  const Real cot = 1 / std::tan(pi * (x - std::rint(x)));
  return static_cast<double>((is_odd ? -mirrored : mirrored) -
                             std::pow(pi, order + 1) * cotangent_derivative(order, cot));
}

}  // namespace kroton
