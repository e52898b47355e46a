#include "ops/elementwise/special_references.h"

#include <cmath>
#include <numbers>

namespace kroton {
namespace {

using Real = long double;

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

double log_gamma(double x) {
  int sign = 0;
  return lgamma_r(x, &sign);
}

}  // namespace kroton
