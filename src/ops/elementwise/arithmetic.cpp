// Arithmetic, rounding and extremes.

#include <kroton/grad.h>

#include <cmath>

#include "codegen/math/math.h"
#include "graph/leaves.h"
#include "graph/site.h"
#include "ops/core/promotion.h"
#include "ops/elementwise/scalar_op.h"
#include "ops/elementwise/special_references.h"
#include "tensor/convert.h"

namespace kroton {
namespace {

namespace math = codegen::math;
using detail::elementwise;
using V = const Variable&;
using enum Linearity;
/// Integer references compute in this type, whose overflow wraps.
using Wrapping = std::uint64_t;

constexpr InvalidOperand zero_divisor{InvalidOperand::When::Zero, "integer division by zero (a divisor is 0)"};

/// c x^y, but 0 where c is 0. Its slope in x has the same form, so x^2 has a third derivative of 0 even at x = 0.
Variable scaled_pow(V c, V x, V y) { return elementwise("scaled_pow", {c, x, y}); }

/// The slope in y of `power`, a multiple of x^y.
Variable slope_in_exponent(V x, V y, V power) { return power * log(select(x == 0 && y >= 0, 1, x)); }

/// y x^(y-1), but 0 where y is 0.
Variable slope_in_base(V x, V y) {
  const Tensor* exponent = irreplaceable_value(y);
  if (exponent == nullptr) return scaled_pow(y, x, y - 1);
  const auto power = exponent->item<double>();
  if (power == 0) return false;
  return power == 2 ? 2 * x : power * pow(x, power - 1);
}

/// 1 where `x` is larger, and a half at a tie.
Variable slope_of_larger(V x, V y) { return select(x == y, 0.5, cast(x > y, x.dtype())); }

constexpr ScalarOp arithmetic_table[]{
    {
        .name = "add",
        .symbol = "+",
        .domain = Domain::Any,
        .linearity = {Term, Term},
        .value = [](Scalar x, Scalar y) { return x + y; },
        .slopes = {[](V, V, V) { return 1; }, [](V, V, V) { return 1; }},
        .reference = {[](double x, double y) { return x + y; }, [](Wrapping x, Wrapping y) { return x + y; }},
    },
    {
        .name = "sub",
        .symbol = "-",
        .domain = Domain::NoBools,
        .linearity = {Term, Term},
        .value = [](Scalar x, Scalar y) { return x - y; },
        .slopes = {[](V, V, V) { return 1; }, [](V, V, V) { return -1; }},
        .reference = {[](double x, double y) { return x - y; }, [](Wrapping x, Wrapping y) { return x - y; }},
    },
    {
        .name = "mul",
        .symbol = "*",
        .domain = Domain::Any,
        .linearity = {Factor, Factor},
        .value = [](Scalar x, Scalar y) { return x * y; },
        .slopes = {[](V, V y, V) { return y; }, [](V x, V, V) { return x; }},
        .reference = {[](double x, double y) { return x * y; }, [](Wrapping x, Wrapping y) { return x * y; }},
    },
    {
        .name = "absorbing_mul",
        .masking = Masking::Brief,
        .linearity = {Factor, Factor},
        .value = [](Scalar x, Scalar y) { return absorbing_mul(x, y); },
        .slopes = {[](V, V y, V) { return y; }, [](V x, V, V) { return x; }},
        // Only a zero x beside a y that is not finite is left out. Any other factor may be 0 by chance, and must keep
        // its second derivative.
        .takes_part = {Formula<Variable>(), [](V x, V y, V) { return x != 0 || isfinite(y); }},
        .reference = [](double x, double y) { return x == 0 || y == 0 ? 0 : x * y; },
    },
    {
        .name = "masked_mul",
        .masking = Masking::Lasting,
        .linearity = {Factor, Factor},
        .value = [](Scalar x, Scalar y) { return masked_mul(x, y); },
        .slopes = {[](V, V y, V) { return y; }, [](V x, V, V) { return x; }},
        .takes_part = {[](V x, V, V) { return !is_absent(x); }, [](V x, V, V) { return !is_absent(x); }},
        .reference = [](double x, double y) { return is_negative_zero(x) ? x : x * y + 0.0; },
    },
    {
        .name = "div",
        .symbol = "/",
        .domain = Domain::Quotients,
        .linearity = {Factor},
        .value = [](Scalar x, Scalar y) { return x / y; },
        .slopes = {[](V, V y, V) { return reciprocal(y); }, [](V, V y, V z) { return -z / y; }},
        .reference = [](double x, double y) { return x / y; },
    },
    {
        .name = "floor_div",
        .domain = Domain::BoolsAsInt8,
        .invalid = zero_divisor,
        .value = [](Scalar x, Scalar y) { return math::floor_div(x, y); },
        .reference = [](auto x, auto y) { return floored_division(x, y).quotient; },
    },
    {
        .name = "mod",
        .symbol = "%",
        .domain = Domain::BoolsAsInt8,
        .invalid = zero_divisor,
        .value = [](Scalar x, Scalar y) { return math::mod(x, y); },
        .slopes = {[](V, V, V) { return 1; }, [](V x, V y, V) { return -floor_div(x, y); }},
        .reference = [](auto x, auto y) { return floored_division(x, y).remainder; },
    },
    {
        .name = "fmod",
        .value = [](Scalar x, Scalar y) { return math::fmod(x, y); },
        .slopes = {[](V, V, V) { return 1; }, [](V x, V y, V z) { return rint((z - x) / y); }},
        .reference = [](double x, double y) { return std::fmod(x, y); },
    },
    {
        .name = "pow",
        .domain = Domain::BoolsAsInt8,
        .invalid = {InvalidOperand::When::Negative, "an integer cannot be raised to the negative power {}"},
        .value = [](Scalar x, Scalar y) { return is_float(x.dtype()) ? math::pow(x, y) : math::integer_pow(x, y); },
        .slopes = {[](V x, V y, V) { return slope_in_base(x, y); },
                   [](V x, V y, V z) { return slope_in_exponent(x, y, z); }},
        .reference = {[](double x, double y) { return std::pow(x, y); },
                      [](Wrapping x, Wrapping y) { return wrapping_power(x, y); }},
    },
    {
        .name = "scaled_pow",
        .value = [](Scalar c, Scalar x, Scalar y) { return absorbing_mul(c, math::pow(x, y)); },
        .slopes = {[](V, V x, V y, V) { return pow(x, y); },
                   [](V c, V x, V y, V) { return scaled_pow(c * y, x, y - 1); },
                   [](V c, V x, V y, V z) { return slope_in_exponent(select(c == 0 && x <= 0, 1, x), y, z); }},
        .reference =
            [](double c, double x, double y) {
              const double power = std::pow(x, y);
              return c == 0 || power == 0 ? 0 : c * power;
            },
    },
    {
        .name = "maximum",
        .domain = Domain::Any,
        .value = [](Scalar x, Scalar y) { return maximum(x, y); },
        .slopes = {[](V x, V y, V) { return slope_of_larger(x, y); },
                   [](V x, V y, V) { return slope_of_larger(y, x); }},
        .reference = [](auto x, auto y) { return x > y || std::isnan(x) ? x : y; },
    },
    {
        .name = "minimum",
        .domain = Domain::Any,
        .value = [](Scalar x, Scalar y) { return minimum(x, y); },
        .slopes = {[](V x, V y, V) { return slope_of_larger(y, x); },
                   [](V x, V y, V) { return slope_of_larger(x, y); }},
        .reference = [](auto x, auto y) { return x < y || std::isnan(x) ? x : y; },
    },
    {
        .name = "clip",
        .domain = Domain::Any,
        .value = [](Scalar x, Scalar low, Scalar high) { return minimum(high, maximum(low, x)); },
        .slopes = {[](V x, V low, V high, V) { return x >= low && x <= high; },
                   [](V x, V low, V high, V) { return x < low && low <= high; },
                   [](V x, V low, V high, V) { return x > high || low > high; }},
        .reference =
            [](auto x, auto low, auto high) {
              const auto raised = low > x || std::isnan(low) ? low : x;
              return high < raised || std::isnan(high) ? high : raised;
            },
    },
    {
        .name = "relu",
        .domain = Domain::BoolsAsInt8,
        .value = [](Scalar x) { return codegen::max(0, x); },
        .slopes = {[](V, V z) { return z > 0; }},
        .reference = [](auto x) { return x <= 0 ? 0 : x; },
    },
    {
        .name = "neg",
        .symbol = "-",
        .domain = Domain::NoBools,
        .linearity = {Term},
        .value = [](Scalar x) { return -x; },
        .slopes = {[](V, V) { return -1; }},
        .reference = {[](double x) { return -x; }, [](Wrapping x) { return -x; }},
    },
    {
        .name = "abs",
        .domain = Domain::Any,
        .value = [](Scalar x) { return abs(x); },
        .slopes = {[](V x, V) { return sign(x); }},
        .reference = {[](double x) { return std::abs(x); },
                      [](auto x) { return x > 0 ? static_cast<Wrapping>(x) : -static_cast<Wrapping>(x); }},
    },
    {
        .name = "sign",
        .domain = Domain::NoBools,
        .value = [](Scalar x) { return select(x > 0, 1, select(x < 0, -1, abs(x))); },
        .reference = [](auto x) { return std::isnan(x) ? x : static_cast<decltype(x)>(x > 0 ? 1 : (x == 0 ? 0 : -1)); },
    },
    {
        .name = "square",
        .domain = Domain::BoolsAsInt8,
        .value = [](Scalar x) { return x * x; },
        .slopes = {[](V x, V) { return 2 * x; }},
        .reference = {[](double x) { return x * x; }, [](Wrapping x) { return x * x; }},
    },
    {
        .name = "sqrt",
        .value = [](Scalar x) { return sqrt(x); },
        .slopes = {[](V, V z) { return 0.5 / z; }},
        .reference = [](double x) { return std::sqrt(x); },
    },
    {
        .name = "reciprocal",
        .domain = Domain::Quotients,
        .value = [](Scalar x) { return 1 / x; },
        .slopes = {[](V, V z) { return -square(z); }},
        .reference = [](double x) { return 1 / x; },
    },
    {
        .name = "floor",
        .value = [](Scalar x) { return floor(x); },
        .reference = [](double x) { return std::floor(x); },
    },
    {
        .name = "ceil",
        .value = [](Scalar x) { return ceil(x); },
        .reference = [](double x) { return std::ceil(x); },
    },
    {
        .name = "trunc",
        .value = [](Scalar x) { return trunc(x); },
        .reference = [](double x) { return std::trunc(x); },
    },
    {
        .name = "rint",
        .value = [](Scalar x) { return rint(x); },
        .reference = [](double x) { return std::rint(x); },
    },
    {
        .name = "round",
        .value = [](Scalar x) { return math::round(x); },
        .reference = [](double x) { return std::round(x); },
    },
    {
        .name = "stop_gradient",
        .domain = Domain::Any,
        .value = [](Scalar x) { return x; },
        .reference = [](auto x) { return x; },
    },
};

/// An integer is rounded already, and keeps its dtype.
Variable to_whole(std::string_view op, const Operand& x) {
  return is_float(x.dtype()) ? elementwise(op, {x}) : Variable(x);
}

/// NumPy allows a literal bound outside the range of an integer dtype, if the bound then clips nothing.
Variable bound_within(const Variable& bound, DType dtype, bool is_lower) {
  if (!is_literal(bound) || !is_integer(bound.dtype()) || !is_integer(dtype)) return bound;
  const Tensor& value = *constant_value(bound);
  const bool binds_nothing = !fits(value, dtype) && (value.item<double>() < 0) == is_lower;
  return binds_nothing ? Tensor(is_lower ? -HUGE_VAL : HUGE_VAL).astype(dtype) : bound;
}

}  // namespace

Variable operator%(const Operand& x, const Operand& y) { return mod(x, y); }
Variable operator+(const Operand& x) { return x; }

Variable& Variable::operator+=(const Operand& other) & { return *this = Operand(*this, other.where()) + other; }
Variable& Variable::operator-=(const Operand& other) & { return *this = Operand(*this, other.where()) - other; }
Variable& Variable::operator*=(const Operand& other) & { return *this = Operand(*this, other.where()) * other; }
Variable& Variable::operator/=(const Operand& other) & { return *this = Operand(*this, other.where()) / other; }

Variable absorbing_mul(const Operand& x, const Operand& y) { return elementwise("absorbing_mul", {x, y}); }

Variable fmax(const Operand& x, const Operand& y) {
  const Site site(x, "fmax");
  return maximum(where(isnan(x), y, x), where(isnan(y), x, y));
}

Variable fmin(const Operand& x, const Operand& y) {
  const Site site(x, "fmin");
  return minimum(where(isnan(x), y, x), where(isnan(y), x, y));
}

Variable clip(const Operand& x, const Operand& low, const Operand& high) {
  return elementwise("clip", {x, bound_within(low, x.dtype(), true), bound_within(high, x.dtype(), false)});
}

Variable fabs(const Operand& x) {
  const Site site(x, "fabs");
  return abs(cast(x, float_for(x.dtype())));
}

Variable floor(const Operand& x) { return to_whole("floor", x); }
Variable ceil(const Operand& x) { return to_whole("ceil", x); }
Variable trunc(const Operand& x) { return to_whole("trunc", x); }
Variable rint(const Operand& x) { return to_whole("rint", x); }
Variable round(const Operand& x) { return to_whole("round", x); }

Variable stop_gradient(const Operand& x) { return elementwise("stop_gradient", {x}); }

std::span<const ScalarOp> arithmetic_ops() { return arithmetic_table; }

}  // namespace kroton
