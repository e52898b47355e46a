// Exponentials, logarithms, trigonometry and special functions.

#include "ops/elementwise/transcendental.h"

#include <kroton/grad.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "codegen/math/floats.h"
#include "codegen/math/math.h"
#include "ops/elementwise/boost_references.h"
#include "ops/elementwise/scalar_op.h"
#include "ops/elementwise/special_references.h"

namespace kroton {
namespace {

namespace math = codegen::math;
using detail::elementwise;
using std::numbers::inv_sqrtpi;
using std::numbers::ln10;
using std::numbers::ln2;
using V = const Variable&;

Variable polygamma(const Operand& order, const Operand& x) { return elementwise("polygamma", {order, x}); }

Variable erfc_ratio(const Operand& order, const Operand& x) { return elementwise("erfc_ratio", {order, x}); }
Variable sech_squared(const Operand& x) { return elementwise("sech_squared", {x}); }

/// One step of Newton's method, which keeps the square's rounding error so that cubes have exact roots.
Scalar cube_root(Scalar x) {
  const Scalar guess = copysign(math::exp2(math::log2(abs(x)) * (1.0 / 3)), x);
  const auto [square, error] = math::exact_product(guess, guess);
  const Scalar quotient = x / square;
  const Scalar root = guess + ((quotient - guess) - quotient * (error / square)) * (1.0 / 3);
  return select((x == 0) | (abs(x) == math::infinity), x, root);
}

/// e^-x is applied as two factors e^(-x/2), so that a large y is not lost to an exponential that underflows.
Scalar scaled_logistic_value(Scalar y, Scalar x) {
  const Scalar half = math::exp(-0.5 * abs(x));
  return select(x > 0, y * half * half, y) / (1 + half * half);
}

/// e^x / (e^x + e^y). Two equal infinities have no defined difference, and get a half each.
Variable fraction_of_sum(V x, V y) { return sigmoid(select(isinf(x) && x == y, 0, x - y)); }

/// x / (x^2 + y^2), scaled so that the squares neither overflow nor vanish.
Variable over_squared_radius(V x, V y) {
  const Variable size = stop_gradient(maximum(abs(x), abs(y)));
  const Variable scale = select(isinf(size), 1, size);
  return x / scale / (square(x / scale) + square(y / scale)) / scale;
}

/// 1 / sqrt(1 + x^2). The 1 is lost to rounding long before the square could overflow.
Variable asinh_slope(V x) {
  constexpr double large = 0x1p30;
  return reciprocal(select(abs(x) > large, abs(x), sqrt(1 + square(clip(x, -large, large)))));
}

/// The textbook slopes of erfcx and log(erfc) cancel or underflow for a large x, so above this x the slopes use
/// `erfc_ratio`. Each formula gets x clipped to its own side, so that the formula that is not selected stays finite.
constexpr double erfc_tail_start = 2;

Variable before_erfc_tail(V x) { return clip(x, -HUGE_VAL, erfc_tail_start); }
Variable erfc_tail_ratio(V x) { return erfc_ratio(1, clip(x, erfc_tail_start, HUGE_VAL)); }

Variable erfcx_slope(V x, V z) {
  return 2 * select(x > erfc_tail_start, -erfc_tail_ratio(x) * z, before_erfc_tail(x) * z - inv_sqrtpi);
}

Variable log_erfc_slope(V x) {
  const Variable near = before_erfc_tail(x);
  return -2 * select(x > erfc_tail_start, x + erfc_tail_ratio(x), inv_sqrtpi * exp(-square(near)) / erfc(near));
}

Variable erfc_ratio_slope(V order, V x, V z) { return 2 * z * (order * z - (order + 1) * erfc_ratio(order + 1, x)); }

constexpr ScalarOp transcendental_table[]{
    {
        .name = "exp",
        .value = [](Scalar x) { return math::exp(x); },
        .slopes = {[](V, V z) { return z; }},
        .reference = [](double x) { return std::exp(x); },
    },
    {
        .name = "exp2",
        .value = [](Scalar x) { return math::exp2(x); },
        .slopes = {[](V, V z) { return z * ln2; }},
        .reference = [](double x) { return std::exp2(x); },
    },
    {
        .name = "expm1",
        .value = [](Scalar x) { return math::expm1(x); },
        .slopes = {[](V x, V) { return exp(x); }},
        .reference = [](double x) { return std::expm1(x); },
    },
    {
        .name = "log",
        .value = [](Scalar x) { return math::log(x); },
        .slopes = {[](V x, V) { return reciprocal(x); }},
        .reference = [](double x) { return std::log(x); },
    },
    {
        .name = "log_of_total",
        .value = [](Scalar x) { return math::log(x); },
        .slopes = {[](V x, V) { return reciprocal(select(x == 0, 1, x)); }},
        .reference = [](double x) { return std::log(x); },
    },
    {
        .name = "log2",
        .value = [](Scalar x) { return math::log2(x); },
        .slopes = {[](V x, V) { return (1 / ln2) / x; }},
        .reference = [](double x) { return std::log2(x); },
    },
    {
        .name = "log10",
        .value = [](Scalar x) { return math::log10(x); },
        .slopes = {[](V x, V) { return (1 / ln10) / x; }},
        .reference = [](double x) { return std::log10(x); },
    },
    {
        .name = "log1p",
        .value = [](Scalar x) { return math::log1p(x); },
        .slopes = {[](V x, V) { return reciprocal(1 + x); }},
        .reference = [](double x) { return std::log1p(x); },
    },
    {
        .name = "log1mexp",
        .value = [](Scalar x) { return math::log1mexp(x); },
        // `0 - ` makes the divisor +0 at both zeros.
        .slopes = {[](V x, V) { return -exp(x) / (0 - expm1(x)); }},
        .reference = [](double x) { return x > -ln2 ? std::log(-std::expm1(x)) : std::log1p(-std::exp(x)); },
    },
    {
        .name = "cbrt",
        .value = [](Scalar x) { return cube_root(x); },
        .slopes = {[](V, V z) { return square(reciprocal(z)) * (1.0 / 3); }},
        .reference = [](double x) { return std::cbrt(static_cast<long double>(x)); },
    },
    {
        .name = "sin",
        .value = [](Scalar x) { return math::sin(x); },
        .slopes = {[](V x, V) { return cos(x); }},
        .reference = [](double x) { return std::sin(x); },
    },
    {
        .name = "cos",
        .value = [](Scalar x) { return math::cos(x); },
        .slopes = {[](V x, V) { return -sin(x); }},
        .reference = [](double x) { return std::cos(x); },
    },
    {
        .name = "tan",
        .value = [](Scalar x) { return math::tan(x); },
        .slopes = {[](V, V z) { return 1 + square(z); }},
        .reference = [](double x) { return std::tan(x); },
    },
    {
        .name = "asin",
        .value = [](Scalar x) { return math::asin(x); },
        .slopes = {[](V x, V) { return reciprocal(sqrt((1 - x) * (1 + x))); }},
        .reference = [](double x) { return std::asin(x); },
    },
    {
        .name = "acos",
        .value = [](Scalar x) { return math::acos(x); },
        .slopes = {[](V x, V) { return -1 / sqrt((1 - x) * (1 + x)); }},
        .reference = [](double x) { return std::acos(x); },
    },
    {
        .name = "atan",
        .value = [](Scalar x) { return math::atan(x); },
        .slopes = {[](V x, V) { return reciprocal(1 + square(x)); }},
        .reference = [](double x) { return std::atan(x); },
    },
    {
        .name = "sinh",
        .value = [](Scalar x) { return math::sinh(x); },
        .slopes = {[](V x, V) { return cosh(x); }},
        .reference = [](double x) { return std::sinh(x); },
    },
    {
        .name = "cosh",
        .value = [](Scalar x) { return math::cosh(x); },
        .slopes = {[](V x, V) { return sinh(x); }},
        .reference = [](double x) { return std::cosh(x); },
    },
    {
        .name = "tanh",
        .value = [](Scalar x) { return math::tanh(x); },
        // 1 - z^2 would lose its digits as z nears 1.
        .slopes = {[](V x, V) { return sech_squared(x); }},
        .reference = [](double x) { return std::tanh(x); },
    },
    {
        .name = "sech_squared",
        .value = [](Scalar x) { return math::sech_squared(x); },
        .slopes = {[](V x, V z) { return -2 * z * tanh(x); }},
        .reference = [](double x) { return 1 / std::cosh(x) / std::cosh(x); },
    },
    {
        .name = "log_cosh",
        .value = [](Scalar x) { return math::log_cosh(x); },
        .slopes = {[](V x, V) { return tanh(x); }},
        .reference =
            [](double x) {
              return std::abs(x) > 40 ? std::abs(x) - ln2 : std::log1p(2 * std::pow(std::sinh(x / 2), 2));
            },
    },
    {
        .name = "asinh",
        .value = [](Scalar x) { return math::asinh(x); },
        .slopes = {[](V x, V) { return asinh_slope(x); }},
        .reference = [](double x) { return std::asinh(x); },
    },
    {
        .name = "acosh",
        .value = [](Scalar x) { return math::acosh(x); },
        .slopes = {[](V x, V) { return reciprocal(sqrt(x - 1) * sqrt(x + 1)); }},
        .reference = [](double x) { return std::acosh(x); },
    },
    {
        .name = "atanh",
        .value = [](Scalar x) { return math::atanh(x); },
        .slopes = {[](V x, V) { return reciprocal((1 - x) * (1 + x)); }},
        .reference = [](double x) { return std::atanh(x); },
    },
    {
        .name = "erf",
        .value = [](Scalar x) { return math::erf(x); },
        .slopes = {[](V x, V) { return 2 * inv_sqrtpi * exp(-square(x)); }},
        .reference = [](double x) { return std::erf(x); },
    },
    {
        .name = "erfc",
        .value = [](Scalar x) { return math::erfc(x); },
        .slopes = {[](V x, V) { return -2 * inv_sqrtpi * exp(-square(x)); }},
        .reference = [](double x) { return std::erfc(x); },
    },
    {
        .name = "erfcx",
        .value = [](Scalar x) { return math::erfcx(x); },
        .slopes = {[](V x, V z) { return erfcx_slope(x, z); }},
        .reference = [](double x) { return scaled_erfc(x); },
    },
    {
        .name = "log_erfc",
        .value =
            [](Scalar x) { return select(x < 0.5, math::log1p(-math::erf(x)), math::log(math::erfcx(x)) - x * x); },
        .slopes = {[](V x, V) { return log_erfc_slope(x); }},
        .reference = [](double x) { return log_of_erfc(x); },
    },
    {
        .name = "erfc_ratio",
        .value = [](Scalar order, Scalar x) { return math::erfc_ratio(order, x); },
        .slopes = {Formula<Variable>(), [](V order, V x, V z) { return erfc_ratio_slope(order, x, z); }},
        .reference = [](double order, double x) { return ratio_of_erfc_integrals(order, x); },
    },
    {
        .name = "erfinv",
        .value = [](Scalar x) { return math::erfinv(x); },
        .slopes = {[](V, V z) { return (0.5 / inv_sqrtpi) * exp(square(z)); }},
        .reference = [](double x) { return reference::erfinv(x); },
    },
    {
        .name = "lgamma",
        .value = [](Scalar x) { return math::lgamma(x); },
        .slopes = {[](V x, V) { return digamma(x); }},
        .reference = [](double x) { return log_gamma(x); },
    },
    {
        .name = "digamma",
        .value = [](Scalar x) { return math::digamma(x); },
        .slopes = {[](V x, V) { return polygamma(1, x); }},
        .reference = [](double x) { return reference::polygamma(0, x); },
    },
    {
        .name = "sigmoid",
        .value = [](Scalar x) { return math::sigmoid(x); },
        .slopes = {[](V x, V z) { return z * sigmoid(-x); }},
        .reference = [](double x) { return x < 0 ? std::exp(x) / (1 + std::exp(x)) : 1 / (1 + std::exp(-x)); },
    },
    {
        .name = "softplus",
        .value = [](Scalar x) { return math::softplus(x); },
        .slopes = {[](V x, V) { return sigmoid(x); }},
        .reference = [](double x) { return x > 40 ? x : std::log1p(std::exp(x)); },
    },
    {
        .name = "scaled_logistic",
        .value = [](Scalar y, Scalar x) { return scaled_logistic_value(y, x); },
        .slopes = {[](V, V x, V) { return sigmoid(-x); }, [](V, V x, V z) { return -z * sigmoid(x); }},
        .reference = [](double y, double x) { return y / (1 + std::exp(static_cast<long double>(x))); },
    },
    {
        .name = "softsign",
        .value = [](Scalar x) { return x / (1 + abs(x)); },
        .slopes = {[](V x, V) { return square(reciprocal(1 + abs(x))); }},
        .reference = [](double x) { return x / (1 + std::abs(x)); },
    },
    {
        .name = "logaddexp",
        .value = [](Scalar x, Scalar y) { return max(x, y) + math::softplus(select(x == y, 0, -abs(x - y))); },
        .slopes = {[](V x, V y, V) { return fraction_of_sum(x, y); },
                   [](V x, V y, V) { return fraction_of_sum(y, x); }},
        .reference =
            [](double x, double y) {
              return x == y ? x + ln2 : std::max(x, y) + std::log1p(std::exp(-std::abs(x - y)));
            },
    },
    {
        .name = "atan2",
        .value = [](Scalar y, Scalar x) { return math::atan2(y, x); },
        .slopes = {[](V y, V x, V) { return over_squared_radius(x, y); },
                   [](V y, V x, V) { return -over_squared_radius(y, x); }},
        .reference = [](double y, double x) { return std::atan2(y, x); },
    },
    {
        .name = "polygamma",
        .value = [](Scalar order, Scalar x) { return math::polygamma(order, x); },
        .slopes = {Formula<Variable>(), [](V order, V x, V) { return polygamma(order + 1, x); }},
        .reference =
            [](double order, double x) {
              return order >= 0 && order <= 171 ? reference::polygamma(static_cast<int>(order), x) : NAN;
            },
    },
};

}  // namespace

Variable log_of_total(const Operand& x) { return elementwise("log_of_total", {x}); }
Variable log_cosh(const Operand& x) { return elementwise("log_cosh", {x}); }
Variable log_erfc(const Operand& x) { return elementwise("log_erfc", {x}); }
Variable scaled_logistic(const Operand& y, const Operand& x) { return elementwise("scaled_logistic", {y, x}); }

std::span<const ScalarOp> transcendental_ops() { return transcendental_table; }

}  // namespace kroton
