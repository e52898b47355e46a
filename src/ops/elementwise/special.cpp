// The ops of kroton/special.h, and those that their slopes are made of.

#include "codegen/math/special.h"

#include <kroton/grad.h>
#include <kroton/special.h>

#include <cmath>
#include <numbers>
#include <ranges>

#include "codegen/math/floats.h"
#include "codegen/math/math.h"
#include "ops/core/promotion.h"
#include "ops/elementwise/boost_references.h"
#include "ops/elementwise/scalar_op.h"

namespace kroton {
namespace {

namespace math = codegen::math;
using detail::elementwise;
using std::numbers::inv_sqrtpi;
using std::numbers::sqrt2;
using V = const Variable&;

Variable normal_density(V x) { return elementwise("normal_density", {x}); }
Variable digamma_step(V x, V step) { return elementwise("digamma_step", {x, step}); }
Variable gammainc_by_a(V a, V x) { return elementwise("gammainc_by_a", {a, x}); }
Variable gamma_density(V a, V x) { return elementwise("gamma_density", {a, x}); }
Variable beta_density(V a, V b, V x) { return elementwise("beta_density", {a, b, x}); }

// In the formulas with two sides, each side gets x clipped to its own range, so that it stays finite where it is not
// selected.

Variable log_ndtr_slope(V x) {
  const Variable right = clip(x, 0, HUGE_VAL);
  return select(x < 0, sqrt2 * inv_sqrtpi / erfcx(clip(x, -HUGE_VAL, 0) * (-1 / sqrt2)),
                normal_density(right) / ndtr(right));
}

Scalar logit_value(Scalar p) {
  // The quotient would overflow for a denormal.
  constexpr int boost_bits = 64;
  const Scalar near_end = min(1 - p, p);
  const Scalar is_tiny = near_end < 0x1p-120;
  const Scalar odds_minus_one = mul_add(near_end, -2, 1) / select(is_tiny, near_end * 0x1p64, near_end);
  const Scalar magnitude = math::log1p(odds_minus_one) + select(is_tiny, p.like(boost_bits * std::numbers::ln2), 0);
  return select(near_end < 0, math::not_a_number,
                select(near_end == 0, copysign(math::infinity, p - 0.5), copysign(magnitude, p - 0.5)));
}

Scalar hypot_value(Scalar x, Scalar y) {
  const Scalar scale = math::unit_scale(max(abs(x), abs(y)));
  const Scalar a = x * scale;
  const Scalar b = y * scale;
  return select((abs(x) == math::infinity) | (abs(y) == math::infinity), math::infinity,
                sqrt(mul_add(a, a, b * b)) / scale);
}

/// Halving both operands keeps the divisor from overflowing.
Variable hypot_slope(V x, V y, V z) {
  const Variable half = select(isinf(z), cast(0.5, z.dtype()), 1);
  return select(z == 0, 0, x * half / select(z == 0, 1, hypot(x * half, y * half)));
}

Variable polynomial(const std::vector<double>& coefficients, V x) {
  Variable total;
  for (const double coefficient : std::views::reverse(coefficients))
    total = total.defined() ? total * x + coefficient : Variable(coefficient);
  return total;
}

/// i1e(x) / x, or j1(x) / x. Near 0 it is a power series, since the quotient's own derivatives would cancel there.
Variable order_one_over_x(V x, V order_one, bool is_modified) {
  std::vector<double> series{0.5};
  for (int k = 1; k <= detail::by_precision(x.dtype(), 6, 10); ++k)
    series.push_back(series.back() / ((is_modified ? 4 : -4) * k * (k + 1)));
  const Variable near = clip(x, -1, 1);
  const Variable sum = polynomial(series, square(near));
  return select(abs(x) < 1, is_modified ? sum * exp(-abs(near)) : sum, order_one / select(abs(x) < 1, 1, x));
}

/// The textbook slope of `i0e` or `i1e` cancels for a large x, so there it is that of the asymptotic series.
Variable scaled_bessel_slope(int order, V x, V textbook) {
  const double far_start = detail::by_precision(x.dtype(), 10, 24);
  std::vector<double> series;
  double coefficient = inv_sqrtpi / sqrt2;
  for (int k = 0; k < detail::by_precision(x.dtype(), 13, 21); ++k) {
    series.push_back(-(k + 0.5) * coefficient);
    coefficient *= ((2.0 * k + 1) * (2 * k + 1) - 4 * order) / (8 * (k + 1));
  }
  const Variable far = clip(abs(x), far_start, HUGE_VAL);
  const Variable slope = polynomial(series, reciprocal(far)) / far / sqrt(far);
  return select(abs(x) > far_start, order == 0 ? sign(x) * slope : slope, textbook);
}

Variable gamma_density_by_a(V a, V x, V density) { return absorbing_mul(density, log(x) - digamma(a)); }
Variable beta_density_by_a(V a, V b, V log_x, V density) { return absorbing_mul(density, log_x + digamma_step(a, b)); }

Variable no_second_derivative() {
  reject<GradientError>("an incomplete gamma or beta function can be differentiated only once in its parameters");
}

constexpr ScalarOp special_table[]{
    {
        .name = "normal_density",
        .value = [](Scalar x) { return math::normal_density(x); },
        .slopes = {[](V x, V z) { return absorbing_mul(-x, z); }},
        .reference = [](double x) { return std::exp(-0.5L * x * x) * (inv_sqrtpi / sqrt2); },
    },
    {
        .name = "ndtr",
        .value = [](Scalar x) { return math::ndtr(x); },
        .slopes = {[](V x, V) { return normal_density(x); }},
        .reference = [](double x) { return std::erfc(-x / std::numbers::sqrt2_v<long double>) / 2; },
    },
    {
        .name = "log_ndtr",
        .value = [](Scalar x) { return math::log_ndtr(x); },
        .slopes = {[](V x, V) { return log_ndtr_slope(x); }},
        .reference = [](double x) { return reference::log_ndtr(x); },
    },
    {
        .name = "ndtri",
        .value = [](Scalar p) { return math::ndtri(p); },
        .slopes = {[](V, V z) { return reciprocal(normal_density(z)); }},
        .reference = [](double p) { return reference::ndtri(p); },
    },
    {
        .name = "ndtri_exp",
        .value = [](Scalar log_p) { return math::ndtri_exp(log_p); },
        .slopes = {[](V, V z) { return reciprocal(log_ndtr_slope(z)); }},
        .reference = [](double log_p) { return reference::ndtri_exp(log_p); },
    },
    {
        .name = "logit",
        .value = [](Scalar p) { return logit_value(p); },
        .slopes = {[](V p, V) { return reciprocal(p * (1 - p)); }},
        .reference = [](double p) { return p < 0.25 ? std::log(p) - std::log1p(-p) : 2 * std::atanh(2 * p - 1); },
    },
    {
        .name = "hypot",
        .value = [](Scalar x, Scalar y) { return hypot_value(x, y); },
        .slopes = {[](V x, V y, V z) { return hypot_slope(x, y, z); },
                   [](V x, V y, V z) { return hypot_slope(y, x, z); }},
        .reference = [](double x, double y) { return std::hypot(x, y); },
    },
    {
        .name = "betaln",
        .value = [](Scalar a, Scalar b) { return math::betaln(a, b); },
        .slopes = {[](V a, V b, V) { return -digamma_step(a, b); }, [](V a, V b, V) { return -digamma_step(b, a); }},
        .reference = [](double a, double b) { return reference::betaln(a, b); },
    },
    {
        .name = "digamma_step",
        .value = [](Scalar x, Scalar step) { return math::digamma_step(x, step); },
        .slopes = {[](V x, V step, V) { return polygamma(1, x + step) - polygamma(1, x); },
                   [](V x, V step, V) { return polygamma(1, x + step); }},
        .reference = [](double x, double step) { return reference::digamma_step(x, step); },
    },
    {
        .name = "gammainc",
        .value = [](Scalar a, Scalar x) { return math::gammainc(a, x); },
        .slopes = {[](V a, V x, V) { return gammainc_by_a(a, x); }, [](V a, V x, V) { return gamma_density(a, x); }},
        .reference = [](double a, double x) { return reference::gammainc(a, x, false); },
    },
    {
        .name = "gammaincc",
        .value = [](Scalar a, Scalar x) { return math::gammaincc(a, x); },
        .slopes = {[](V a, V x, V) { return -gammainc_by_a(a, x); }, [](V a, V x, V) { return -gamma_density(a, x); }},
        .reference = [](double a, double x) { return reference::gammainc(a, x, true); },
    },
    {
        .name = "gammainc_by_a",
        .value = [](Scalar a, Scalar x) { return math::gammainc_by_a(a, x); },
        .slopes = {[](V, V, V) { return no_second_derivative(); },
                   [](V a, V x, V) { return gamma_density_by_a(a, x, gamma_density(a, x)); }},
        .reference = [](double a, double x) { return reference::gammainc_by_a(a, x); },
    },
    {
        .name = "gamma_density",
        .value = [](Scalar a, Scalar x) { return math::gamma_density(a, x); },
        .slopes = {[](V a, V x, V z) { return gamma_density_by_a(a, x, z); },
                   [](V a, V x, V z) { return z * ((a - 1 - x) / x); }},
        .reference = [](double a, double x) { return reference::gamma_density(a, x); },
    },
    {
        .name = "betainc",
        .value = [](Scalar a, Scalar b, Scalar x) { return math::betainc(a, b, x); },
        .slopes = {[](V a, V b, V x, V) { return elementwise("betainc_by_a", {a, b, x}); },
                   [](V a, V b, V x, V) { return elementwise("betainc_by_b", {a, b, x}); },
                   [](V a, V b, V x, V) { return beta_density(a, b, x); }},
        .reference = [](double a, double b, double x) { return reference::betainc(a, b, x); },
    },
    {
        .name = "betainc_by_a",
        .value = [](Scalar a, Scalar b, Scalar x) { return math::betainc_by_a(a, b, x); },
        .slopes = {[](V, V, V, V) { return no_second_derivative(); }, [](V, V, V, V) { return no_second_derivative(); },
                   [](V a, V b, V x, V) { return beta_density_by_a(a, b, log(x), beta_density(a, b, x)); }},
        .reference = [](double a, double b, double x) { return reference::betainc_slope(a, b, x, true); },
    },
    {
        .name = "betainc_by_b",
        .value = [](Scalar a, Scalar b, Scalar x) { return math::betainc_by_b(a, b, x); },
        .slopes = {[](V, V, V, V) { return no_second_derivative(); }, [](V, V, V, V) { return no_second_derivative(); },
                   [](V a, V b, V x, V) { return beta_density_by_a(b, a, log1p(-x), beta_density(a, b, x)); }},
        .reference = [](double a, double b, double x) { return reference::betainc_slope(a, b, x, false); },
    },
    {
        .name = "beta_density",
        .value = [](Scalar a, Scalar b, Scalar x) { return math::beta_density(a, b, x); },
        .slopes = {[](V a, V b, V x, V z) { return beta_density_by_a(a, b, log(x), z); },
                   [](V a, V b, V x, V z) { return beta_density_by_a(b, a, log1p(-x), z); },
                   [](V a, V b, V x, V z) { return z * ((a - 1) / x - (b - 1) / (1 - x)); }},
        .reference = [](double a, double b, double x) { return reference::beta_density(a, b, x); },
    },
    {
        .name = "i0e",
        .value = [](Scalar x) { return math::i0e(x); },
        .slopes = {[](V x, V z) { return scaled_bessel_slope(0, x, i1e(x) - sign(x) * z); }},
        .reference = [](double x) { return reference::scaled_bessel_i(0, x); },
    },
    {
        .name = "i1e",
        .value = [](Scalar x) { return math::i1e(x); },
        .slopes = {[](V x, V z) { return scaled_bessel_slope(1, x, i0e(x) - order_one_over_x(x, z, true) - abs(z)); }},
        .reference = [](double x) { return reference::scaled_bessel_i(1, x); },
    },
    {
        .name = "j0",
        .value = [](Scalar x) { return math::j0(x); },
        .slopes = {[](V x, V) { return -j1(x); }},
        .reference = [](double x) { return reference::bessel_j(0, x); },
    },
    {
        .name = "j1",
        .value = [](Scalar x) { return math::j1(x); },
        .slopes = {[](V x, V z) { return j0(x) - order_one_over_x(x, z, false); }},
        .reference = [](double x) { return reference::bessel_j(1, x); },
    },
};

}  // namespace

Variable polygamma(int order, const Operand& x) {
  constexpr int max_order = 170;
  const Site site(x, "polygamma");
  if (order < 0 || order > max_order) reject<ValueError>("the order must be from 0 to {}, not {}", max_order, order);
  return order == 0 ? digamma(x) : elementwise("polygamma", {order, cast(x, float_for(x.dtype()))});
}

std::span<const ScalarOp> special_ops() { return special_table; }

}  // namespace kroton
