// The table of algebraic rules, which replace an expression with a cheaper one. `optimize` applies them.

#include <kroton/inputs.h>

#include <cmath>

#include "codegen/math/math.h"
#include "ops/elementwise/scalar_op.h"
#include "rewrite/matrices.h"
#include "rewrite/rules.h"

namespace kroton {
namespace {

/// The rounding error grows by about half a unit in the last place for each unit of the exponent.
constexpr int max_multiplied_power = 32;

Variable multiplied_out(const Variable& x, int power) {
  if (power == 1) return x;
  const Variable even_part = square(multiplied_out(x, power / 2));
  return power % 2 == 0 ? even_part : even_part * x;
}

Variable constant_power(const Apply& node, Matcher& matcher) {
  const Variable& x = node.inputs()[0];
  const std::optional<double> power = matcher.number(node.inputs()[1]);
  if (!power) return {};
  // pow differs from sqrt at -0 and at -infinity.
  if (*power == 0.5) return select(x == -HUGE_VAL, HUGE_VAL, abs(sqrt(x)));
  if (*power != std::rint(*power) || std::abs(*power) > max_multiplied_power) return {};
  // The result must still use x, because computing x might fail.
  if (*power == 0) return select(isnan(x), cast(1, x.dtype()), 1);
  if (*power > 0) return multiplied_out(x, static_cast<int>(*power));
  return is_float(x.dtype()) ? multiplied_out(reciprocal(x), static_cast<int>(-*power)) : Variable();
}

constexpr ScalarOp whole_pow_op{
    .name = "whole_pow",
    .value = [](Scalar x, Scalar y) { return codegen::math::whole_pow(x, y); },
    .reference = [](double x, double y) { return std::pow(x, y); },
};

/// Whether a float is an integer that has been cast, perhaps less a whole number, as in the slope of a power.
bool is_whole(const Variable& x, Matcher& matcher) {
  const std::string_view op = x.node().op().name();
  if (op == "cast") return !is_float(x.node().inputs()[0].dtype());
  const std::optional<double> less = op == "sub" ? matcher.number(x.node().inputs()[1]) : std::nullopt;
  return less && *less == std::rint(*less) && x.node().inputs()[0].node().op().name() == "cast" &&
         is_whole(x.node().inputs()[0], matcher);
}

Variable whole_power(const Apply& node, Matcher& matcher) {
  const Variable& exponent = node.inputs().back();
  if (!is_float(exponent.dtype()) || !is_whole(exponent, matcher)) return {};
  const Variable power = apply(whole_pow_op, {node.inputs().end()[-2], exponent});
  return node.inputs().size() == 2 ? power : absorbing_mul(node.inputs().front(), power);
}

Variable division_by_power_of_two(const Apply& node, Matcher& matcher) {
  const std::optional<double> divisor = matcher.number(node.inputs()[1]);
  int exponent = 0;
  const bool has_exact_reciprocal =
      divisor && std::abs(std::frexp(*divisor, &exponent)) == 0.5 && std::abs(exponent) < 100;
  return has_exact_reciprocal ? node.inputs()[0] * (1 / *divisor) : Variable();
}

RuleSet make_algebraic_rules() {
  const Variable x = dscalar("x");
  const Variable y = dscalar("y");
  // These are not simplified, because the results would be wrong for NaN, infinities or -0: x * 0, x - x, x / x, x + 0,
  // exp(log(x)).
  // clang-format off
  return {
      {"times one",              x * 1,          x},
      {"times minus one",        x * -1,         -x},
      {"minus zero",             x - 0,          x},
      {"double negation",        -(-x),          x},
      {"plus a negation",        x + -y,         x - y},
      {"minus a negation",       x - -y,         x + y},
      {"product of negations",   -x * -y,        x * y},
      {"square of a negation",   square(-x),     square(x)},
      {"square of a magnitude",  square(abs(x)), square(x)},
      {"magnitude of a negation", abs(-x),       abs(x)},
      {"constant power",         "pow",          constant_power},
      {"whole power",            "pow",          whole_power},
      {"scaled whole power",     "scaled_pow",   whole_power},
      {"exact reciprocal",       "div",          division_by_power_of_two},
      {"inverse in a product",   "dot",          inverse_in_product},
      {"solve of a triangle",    "solve",        solve_of_triangle},
      {"pivots of a triangle",   "pivots",       pivots_of_triangle},
  };
  // clang-format on
}

}  // namespace

const RuleSet& algebraic_rules() {
  static const RuleSet& rules = *new RuleSet(make_algebraic_rules());
  return rules;
}

}  // namespace kroton
