#include "ops/elementwise/boost_references.h"

#include <algorithm>
#include <array>
#include <boost/math/special_functions/beta.hpp>
#include <boost/math/special_functions/digamma.hpp>
#include <boost/math/special_functions/erf.hpp>
#include <boost/math/special_functions/gamma.hpp>
#include <boost/math/special_functions/polygamma.hpp>
#include <cmath>
#include <functional>
#include <limits>
#include <numbers>

#include "ops/elementwise/special_references.h"

namespace kroton::reference {
namespace {

namespace boosts = boost::math;
namespace policies = boost::math::policies;
using Real = long double;

/// Gives NaN and infinities, in place of throwing.
constexpr policies::policy<policies::domain_error<policies::ignore_error>, policies::pole_error<policies::ignore_error>,
                           policies::overflow_error<policies::ignore_error>,
                           policies::evaluation_error<policies::ignore_error>,
                           policies::rounding_error<policies::ignore_error>>
    quietly{};

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double nan = std::numeric_limits<double>::quiet_NaN();
constexpr Real sqrt2 = std::numbers::sqrt2_v<Real>;

double rounded(Real x) { return static_cast<double>(x); }

/// The derivative of a tail's probability in a parameter. The tail's logarithm is smooth over the smaller of the
/// parameter and its root, so central differences of order 8 lose only digits that a double does not have.
double slope_of_tail(const std::function<Real(Real)>& tail, Real parameter) {
  constexpr std::array weights{4.0L / 5, -1.0L / 5, 4.0L / 105, -1.0L / 280};
  const Real value = tail(parameter);
  if (value < 0x1p-2000L) return 0;
  const Real step = std::ldexp(1.0L, std::ilogb(std::min(parameter, std::sqrt(parameter))) - 7);
  Real total = 0;
  for (int k = 1; const Real weight : weights) {
    total += weight * std::log(tail(parameter + k * step) / tail(parameter - k * step));
    ++k;
  }
  return rounded(value * total / step);
}

Real gamma_tail(Real a, Real x, bool is_upper) {
  // Boost overflows on the way to a lower tail that is 0.
  if (x < a / 2 && a * std::log(x / a) + a - x < -11000) return is_upper ? 1 : 0;
  return is_upper ? boosts::gamma_q(a, x, quietly) : boosts::gamma_p(a, x, quietly);
}

Real beta_tail(Real a, Real b, Real x, bool is_upper) {
  return is_upper ? boosts::ibetac(a, b, x, quietly) : boosts::ibeta(a, b, x, quietly);
}

bool is_at_gamma_limit(double a, double x) { return x == 0 || x == infinity || a == infinity; }
bool is_in_gamma_domain(double a, double x) { return a >= 0 && x >= 0 && !(is_at_gamma_limit(a, x) && a == x); }

bool is_in_beta_domain(double a, double b, double x) {
  return a >= 0 && b >= 0 && x >= 0 && x <= 1 && !(a == b && (a == 0 || a == infinity));
}

double power_at_zero(double a, double factor) {
  if (a == 1) return factor;
  return a < 1 ? infinity : 0;
}

}  // namespace

double erfinv(double x) {
  return std::abs(x) <= 1 ? std::copysign(rounded(boosts::erf_inv(Real{x}, quietly)), x) : nan;
}

double log_ndtr(double x) {
  if (x < -100) return log_of_erfc(rounded(-x / sqrt2)) - std::numbers::ln2;
  return rounded(x < 0 ? std::log(std::erfc(-x / sqrt2) / 2) : std::log1p(-std::erfc(x / sqrt2) / 2));
}

double ndtri(double p) { return p >= 0 && p <= 1 ? rounded(-sqrt2 * boosts::erfc_inv(2 * Real{p}, quietly)) : nan; }

double ndtri_exp(double log_p) {
  if (!(log_p <= 0)) return nan;
  if (log_p > -1) return rounded(sqrt2 * boosts::erfc_inv(-2 * std::expm1(Real{log_p}), quietly));
  if (log_p > -10000 || log_p == -infinity)
    return rounded(-sqrt2 * boosts::erfc_inv(2 * std::exp(Real{log_p}), quietly));
  // erfc(y) = erfcx(y) e^(-y^2), and the first factor hardly changes with y.
  Real y = std::sqrt(-Real{log_p});
  for (int step = 0; step < 5; ++step) y = std::sqrt(std::log(Real{scaled_erfc(rounded(y))} / 2) - log_p);
  return rounded(-sqrt2 * y);
}

double polygamma(int order, double x) {
  const bool is_odd = order % 2 == 1;
  if (x == infinity) return order == 0 ? infinity : 0;
  if (!std::isfinite(x)) return nan;
  if (x == 0) return is_odd ? infinity : std::copysign(infinity, -x);
  if (x < 0 && x == std::rint(x)) return is_odd ? infinity : order == 0 ? nan : -infinity;
  return rounded(boosts::polygamma(order, Real{x}, quietly));
}

double digamma_step(double x, double step) {
  if (!(x > 0 && step >= 0 && std::isfinite(x + step))) return polygamma(0, x + step) - polygamma(0, x);
  if (step > x / 1024) return rounded(boosts::digamma(Real{x} + step, quietly) - boosts::digamma(Real{x}, quietly));
  // The integral of the next derivative, by Gauss's rule of three points.
  const auto trigamma_at = [&](Real node) { return boosts::polygamma(1, x + step * (1 + node) / 2, quietly); };
  const Real node = std::sqrt(0.6L);
  return rounded(step * (5 * trigamma_at(-node) + 8 * trigamma_at(0) + 5 * trigamma_at(node)) / 18);
}

double betaln(double a, double b) {
  if (std::isnan(a) || std::isnan(b)) return nan;
  const auto [p, q] = std::minmax(a, b);
  if (p < 0) return log_gamma(p) + log_gamma(q) - log_gamma(p + q);
  if (p == 0 || q == infinity) return p == 0 ? infinity : -infinity;
  const Real beta = boosts::beta(Real{p}, Real{q}, quietly);
  if (beta > 0x1p-16000L) return rounded(std::log(beta));
  // The density at the mean does not underflow, and the beta function is its divisor.
  const Real mean = p / (Real{p} + q);
  return rounded((p - 1.0L) * std::log(mean) + (q - 1.0L) * std::log1p(-mean) -
                 std::log(boosts::ibeta_derivative(Real{p}, Real{q}, mean, quietly)));
}

double gammainc(double a, double x, bool is_upper) {
  if (!is_in_gamma_domain(a, x)) return nan;
  if (is_at_gamma_limit(a, x) || a == 0) return (x < a) == is_upper ? 1 : 0;
  return rounded(gamma_tail(a, x, is_upper));
}

double gammainc_by_a(double a, double x) {
  if (!is_in_gamma_domain(a, x)) return nan;
  if (is_at_gamma_limit(a, x)) return 0;
  const Real shape = std::max(Real{a}, 0x1p-1100L);
  const bool is_upper = gamma_tail(shape, x, true) < 0.5;
  const double slope = slope_of_tail([&](Real moved) { return gamma_tail(moved, x, is_upper); }, shape);
  return is_upper ? -slope : slope;
}

double gamma_density(double a, double x) {
  if (!(a >= 0 && x >= 0)) return nan;
  if (x == 0) return power_at_zero(a, 1);
  if (x == infinity || a == 0) return 0;
  return a == infinity ? nan : rounded(boosts::gamma_p_derivative(Real{a}, Real{x}, quietly));
}

double betainc(double a, double b, double x) {
  if (!is_in_beta_domain(a, b, x)) return nan;
  if (x == 0 || x == 1) return x;
  if (a == 0 || b == infinity) return 1;
  return a == infinity || b == 0 ? 0 : rounded(beta_tail(a, b, x, false));
}

double betainc_slope(double a, double b, double x, bool is_by_a) {
  if (!is_in_beta_domain(a, b, x) || a == 0 || b == 0) return nan;
  if (x == 0 || x == 1 || a == infinity || b == infinity) return 0;
  const bool is_upper = beta_tail(a, b, x, true) < 0.5;
  const auto tail = [&](Real moved) { return beta_tail(is_by_a ? moved : a, is_by_a ? b : moved, x, is_upper); };
  const double slope = slope_of_tail(tail, is_by_a ? a : b);
  return is_upper ? -slope : slope;
}

double beta_density(double a, double b, double x) {
  if (!(a >= 0 && b >= 0 && x >= 0 && x <= 1)) return nan;
  if (x == 0 || x == 1) return x == 0 ? power_at_zero(a, b) : power_at_zero(b, a);
  if (a == infinity || b == infinity || a + b == 0) return nan;
  return a == 0 || b == 0 ? 0 : rounded(boosts::ibeta_derivative(Real{a}, Real{b}, Real{x}, quietly));
}

double scaled_bessel_i(int order, double x) {
  const Real a = std::abs(x);
  Real magnitude = 0;
  if (a < 10000) {
    magnitude = std::cyl_bessel_il(order, a) * std::exp(-a);
  } else {
    // The unscaled function overflows, and its asymptotic series needs few terms.
    Real term = 1 / std::sqrt(2 * std::numbers::pi_v<Real> * a);
    for (int k = 0; k < 6; ++k) {
      magnitude += term;
      term *= ((2 * k + 1) * (2 * k + 1) - 4 * order) / (8 * (k + 1) * a);
    }
  }
  return order == 0 ? rounded(magnitude) : std::copysign(rounded(magnitude), x);
}

double bessel_j(int order, double x) { return std::isfinite(x) ? rounded(jnl(order, x)) : nan; }

}  // namespace kroton::reference
