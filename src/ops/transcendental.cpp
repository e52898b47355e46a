// Exponentials, logarithms, trigonometry and special functions.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "codegen/math/math.h"
#include "ops/loaders.h"
#include "ops/scalar_op.h"
#include "ops/special_functions.h"

namespace kroton {
namespace {

namespace math = codegen::math;
using std::numbers::inv_sqrtpi;
using std::numbers::ln10;
using std::numbers::ln2;
using V = const Variable&;

Variable polygamma(const Operand& order, const Operand& x);

constexpr ScalarOp exp_op{
    .name = "exp",
    .value = [](Scalar x) { return math::exp(x); },
    .slopes = {[](V, V z) { return z; }},
    .reference = [](double x) { return std::exp(x); },
};

constexpr ScalarOp exp2_op{
    .name = "exp2",
    .value = [](Scalar x) { return math::exp2(x); },
    .slopes = {[](V, V z) { return z * ln2; }},
    .reference = [](double x) { return std::exp2(x); },
};

constexpr ScalarOp expm1_op{
    .name = "expm1",
    .value = [](Scalar x) { return math::expm1(x); },
    .slopes = {[](V x, V) { return exp(x); }},
    .reference = [](double x) { return std::expm1(x); },
};

constexpr ScalarOp log_op{
    .name = "log",
    .value = [](Scalar x) { return math::log(x); },
    .slopes = {[](V x, V) { return reciprocal(x); }},
    .reference = [](double x) { return std::log(x); },
};

constexpr ScalarOp log2_op{
    .name = "log2",
    .value = [](Scalar x) { return math::log2(x); },
    .slopes = {[](V x, V) { return (1 / ln2) / x; }},
    .reference = [](double x) { return std::log2(x); },
};

constexpr ScalarOp log10_op{
    .name = "log10",
    .value = [](Scalar x) { return math::log10(x); },
    .slopes = {[](V x, V) { return (1 / ln10) / x; }},
    .reference = [](double x) { return std::log10(x); },
};

constexpr ScalarOp log1p_op{
    .name = "log1p",
    .value = [](Scalar x) { return math::log1p(x); },
    .slopes = {[](V x, V) { return reciprocal(1 + x); }},
    .reference = [](double x) { return std::log1p(x); },
};

constexpr ScalarOp sin_op{
    .name = "sin",
    .value = [](Scalar x) { return math::sin(x); },
    .slopes = {[](V x, V) { return cos(x); }},
    .reference = [](double x) { return std::sin(x); },
};

constexpr ScalarOp cos_op{
    .name = "cos",
    .value = [](Scalar x) { return math::cos(x); },
    .slopes = {[](V x, V) { return -sin(x); }},
    .reference = [](double x) { return std::cos(x); },
};

constexpr ScalarOp tan_op{
    .name = "tan",
    .value = [](Scalar x) { return math::tan(x); },
    .slopes = {[](V, V z) { return 1 + square(z); }},
    .reference = [](double x) { return std::tan(x); },
};

constexpr ScalarOp asin_op{
    .name = "asin",
    .value = [](Scalar x) { return math::asin(x); },
    .slopes = {[](V x, V) { return reciprocal(sqrt((1 - x) * (1 + x))); }},
    .reference = [](double x) { return std::asin(x); },
};

constexpr ScalarOp acos_op{
    .name = "acos",
    .value = [](Scalar x) { return math::acos(x); },
    .slopes = {[](V x, V) { return -1 / sqrt((1 - x) * (1 + x)); }},
    .reference = [](double x) { return std::acos(x); },
};

constexpr ScalarOp atan_op{
    .name = "atan",
    .value = [](Scalar x) { return math::atan(x); },
    .slopes = {[](V x, V) { return reciprocal(1 + square(x)); }},
    .reference = [](double x) { return std::atan(x); },
};

constexpr ScalarOp sinh_op{
    .name = "sinh",
    .value = [](Scalar x) { return math::sinh(x); },
    .slopes = {[](V x, V) { return cosh(x); }},
    .reference = [](double x) { return std::sinh(x); },
};

constexpr ScalarOp cosh_op{
    .name = "cosh",
    .value = [](Scalar x) { return math::cosh(x); },
    .slopes = {[](V x, V) { return sinh(x); }},
    .reference = [](double x) { return std::cosh(x); },
};

constexpr ScalarOp tanh_op{
    .name = "tanh",
    .value = [](Scalar x) { return math::tanh(x); },
    .slopes = {[](V, V z) { return 1 - square(z); }},
    .reference = [](double x) { return std::tanh(x); },
};

constexpr ScalarOp asinh_op{
    .name = "asinh",
    .value = [](Scalar x) { return math::asinh(x); },
    .slopes = {[](V, V z) { return reciprocal(cosh(z)); }},
    .reference = [](double x) { return std::asinh(x); },
};

constexpr ScalarOp acosh_op{
    .name = "acosh",
    .value = [](Scalar x) { return math::acosh(x); },
    .slopes = {[](V x, V) { return reciprocal(sqrt(x - 1) * sqrt(x + 1)); }},
    .reference = [](double x) { return std::acosh(x); },
};

constexpr ScalarOp atanh_op{
    .name = "atanh",
    .value = [](Scalar x) { return math::atanh(x); },
    .slopes = {[](V x, V) { return reciprocal((1 - x) * (1 + x)); }},
    .reference = [](double x) { return std::atanh(x); },
};

constexpr ScalarOp erf_op{
    .name = "erf",
    .value = [](Scalar x) { return math::erf(x); },
    .slopes = {[](V x, V) { return 2 * inv_sqrtpi * exp(-square(x)); }},
    .reference = [](double x) { return std::erf(x); },
};

constexpr ScalarOp erfc_op{
    .name = "erfc",
    .value = [](Scalar x) { return math::erfc(x); },
    .slopes = {[](V x, V) { return -2 * inv_sqrtpi * exp(-square(x)); }},
    .reference = [](double x) { return std::erfc(x); },
};

constexpr ScalarOp erfinv_op{
    .name = "erfinv",
    .value = [](Scalar x) { return math::erfinv(x); },
    .slopes = {[](V, V z) { return (0.5 / inv_sqrtpi) * exp(square(z)); }},
    .reference = [](double x) { return inverse_erf(x); },
};

constexpr ScalarOp lgamma_op{
    .name = "lgamma",
    .value = [](Scalar x) { return math::lgamma(x); },
    .slopes = {[](V x, V) { return digamma(x); }},
    .reference = [](double x) { return log_gamma(x); },
};

constexpr ScalarOp digamma_op{
    .name = "digamma",
    .value = [](Scalar x) { return math::digamma(x); },
    .slopes = {[](V x, V) { return polygamma(1, x); }},
    .reference = [](double x) { return polygamma_of(0, x); },
};

constexpr ScalarOp sigmoid_op{
    .name = "sigmoid",
    .value = [](Scalar x) { return math::sigmoid(x); },
    .slopes = {[](V x, V z) { return z * sigmoid(-x); }},
    .reference = [](double x) { return x < 0 ? std::exp(x) / (1 + std::exp(x)) : 1 / (1 + std::exp(-x)); },
};

constexpr ScalarOp softplus_op{
    .name = "softplus",
    .value = [](Scalar x) { return math::softplus(x); },
    .slopes = {[](V x, V) { return sigmoid(x); }},
    .reference = [](double x) { return x > 40 ? x : std::log1p(std::exp(x)); },
};

/// y e^-x is taken in two halves, so that a large y is not lost with an exponential that underflows.
Scalar scaled_logistic_value(Scalar y, Scalar x) {
  const Scalar half = math::exp(-0.5 * abs(x));
  return select(x > 0, y * half * half, y) / (1 + half * half);
}

constexpr ScalarOp scaled_logistic_op{
    .name = "scaled_logistic",
    .value = [](Scalar y, Scalar x) { return scaled_logistic_value(y, x); },
    .slopes = {[](V, V x, V) { return sigmoid(-x); }, [](V, V x, V z) { return -z * sigmoid(x); }},
    .reference = [](double y, double x) { return y / (1 + std::exp(static_cast<long double>(x))); },
};

constexpr ScalarOp softsign_op{
    .name = "softsign",
    .value = [](Scalar x) { return x / (1 + abs(x)); },
    .slopes = {[](V x, V) { return square(reciprocal(1 + abs(x))); }},
    .reference = [](double x) { return x / (1 + std::abs(x)); },
};

/// Two equal infinities have no difference, and share evenly.
Variable share_of_sum(V x, V y) { return sigmoid(select(isinf(x) && x == y, 0, x - y)); }

constexpr ScalarOp logaddexp_op{
    .name = "logaddexp",
    .value = [](Scalar x, Scalar y) { return max(x, y) + math::softplus(select(x == y, 0, -abs(x - y))); },
    .slopes = {[](V x, V y, V) { return share_of_sum(x, y); }, [](V x, V y, V) { return share_of_sum(y, x); }},
    .reference = [](double x,
                    double y) { return x == y ? x + ln2 : std::max(x, y) + std::log1p(std::exp(-std::abs(x - y))); },
};

constexpr ScalarOp atan2_op{
    .name = "atan2",
    .value = [](Scalar y, Scalar x) { return math::atan2(y, x); },
    .slopes = {[](V y, V x, V) { return x / (square(x) + square(y)); },
               [](V y, V x, V) { return -y / (square(x) + square(y)); }},
    .reference = [](double y, double x) { return std::atan2(y, x); },
};

constexpr ScalarOp polygamma_op{
    .name = "polygamma",
    .value = [](Scalar order, Scalar x) { return math::polygamma(order, x); },
    .slopes = {Formula<Variable>(), [](V order, V x, V) { return polygamma(order + 1, x); }},
    .reference = [](double order, double x) { return polygamma_of(static_cast<int>(order), x); },
};

Variable polygamma(const Operand& order, const Operand& x) { return apply(polygamma_op, {order, x}); }

}  // namespace

Variable exp(const Operand& x) { return apply(exp_op, {x}); }
Variable exp2(const Operand& x) { return apply(exp2_op, {x}); }
Variable expm1(const Operand& x) { return apply(expm1_op, {x}); }
Variable log(const Operand& x) { return apply(log_op, {x}); }
Variable log2(const Operand& x) { return apply(log2_op, {x}); }
Variable log10(const Operand& x) { return apply(log10_op, {x}); }
Variable log1p(const Operand& x) { return apply(log1p_op, {x}); }
Variable sin(const Operand& x) { return apply(sin_op, {x}); }
Variable cos(const Operand& x) { return apply(cos_op, {x}); }
Variable tan(const Operand& x) { return apply(tan_op, {x}); }
Variable asin(const Operand& x) { return apply(asin_op, {x}); }
Variable acos(const Operand& x) { return apply(acos_op, {x}); }
Variable atan(const Operand& x) { return apply(atan_op, {x}); }
Variable sinh(const Operand& x) { return apply(sinh_op, {x}); }
Variable cosh(const Operand& x) { return apply(cosh_op, {x}); }
Variable tanh(const Operand& x) { return apply(tanh_op, {x}); }
Variable asinh(const Operand& x) { return apply(asinh_op, {x}); }
Variable acosh(const Operand& x) { return apply(acosh_op, {x}); }
Variable atanh(const Operand& x) { return apply(atanh_op, {x}); }
Variable erf(const Operand& x) { return apply(erf_op, {x}); }
Variable erfc(const Operand& x) { return apply(erfc_op, {x}); }
Variable erfinv(const Operand& x) { return apply(erfinv_op, {x}); }
Variable lgamma(const Operand& x) { return apply(lgamma_op, {x}); }
Variable digamma(const Operand& x) { return apply(digamma_op, {x}); }
Variable sigmoid(const Operand& x) { return apply(sigmoid_op, {x}); }
Variable softplus(const Operand& x) { return apply(softplus_op, {x}); }
Variable softsign(const Operand& x) { return apply(softsign_op, {x}); }
Variable scaled_logistic(const Operand& y, const Operand& x) { return apply(scaled_logistic_op, {y, x}); }
Variable logaddexp(const Operand& x, const Operand& y) { return apply(logaddexp_op, {x, y}); }
Variable atan2(const Operand& y, const Operand& x) { return apply(atan2_op, {y, x}); }

Loaders transcendental_loaders() {
  return loaders_for({&exp_op,      &exp2_op,      &expm1_op,
                      &log_op,      &log2_op,      &log10_op,
                      &log1p_op,    &sin_op,       &cos_op,
                      &tan_op,      &asin_op,      &acos_op,
                      &atan_op,     &sinh_op,      &cosh_op,
                      &tanh_op,     &asinh_op,     &acosh_op,
                      &atanh_op,    &erf_op,       &erfc_op,
                      &erfinv_op,   &lgamma_op,    &digamma_op,
                      &sigmoid_op,  &softplus_op,  &scaled_logistic_op,
                      &softsign_op, &logaddexp_op, &atan2_op,
                      &polygamma_op});
}

}  // namespace kroton
