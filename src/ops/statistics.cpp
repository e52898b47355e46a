// Reductions that are compositions of others.

#include "ops/statistics.h"

#include <cmath>
#include <limits>

#include "graph/diagnostics.h"
#include "graph/site.h"
#include "ops/axes.h"
#include "ops/loaders.h"
#include "ops/promotion.h"
#include "ops/reduce.h"
#include "ops/scalar_op.h"
#include "ops/shape_ops.h"

namespace kroton {
namespace {

// The results do not depend on the shift, so it has no slope. An infinite maximum would turn itself into NaN.
constexpr ScalarOp exponent_shift_op{
    .name = "exponent_shift",
    .value = [](Scalar x) { return select(abs(x) < HUGE_VAL, x, 0); },
    .reference = [](double x) { return std::isfinite(x) ? x : 0; },
};

Variable exponent_shift(const Variable& x, const Axes& axes) {
  return apply(exponent_shift_op, {max_or_lowest(x, {axes, true})});
}

Variable as_float(const Variable& x) { return cast(x, float_for(x.dtype())); }

Variable count_along(const Variable& x, const Axes& axes) {
  Variable count;
  for (const int axis : checked_axes(axes, x)) count = count.defined() ? count * shape(x, axis) : shape(x, axis);
  return count.defined() ? count : 1;
}

Variable position_of_extreme(const Variable& x, const ReduceOptions& options,
                             Variable (*extreme)(const Operand&, const ReduceOptions&)) {
  if (!options.axis.listed()) {
    const Variable position = position_of_extreme(flatten(x), {.axis = 0}, extreme);
    return options.keepdims ? dimshuffle(position, std::vector<int>(x.ndim(), 'x')) : position;
  }
  const std::vector<int> axes = checked_axes(options.axis, x);
  if (axes.size() != 1) reject<ValueError>("a position lies along one axis, not along {}", list_text(axes));
  Variable wins = x == extreme(x, {axes, true});
  if (is_float(x.dtype())) wins = wins || isnan(x);
  return min(select(wins, positions_along(x, axes.front()), std::numeric_limits<std::int64_t>::max()), options);
}

}  // namespace

Variable mean(const Operand& x, const ReduceOptions& options) {
  const Site site(x, "mean");
  const Variable total = sum(float_or_float64(x), options);
  return total / cast(count_along(x, options.axis), total.dtype());
}

Variable var(const Operand& x, const VarianceOptions& options) {
  const Site site(x, "var");
  const Variable values = float_or_float64(x);
  const Variable total = sum(square(values - mean(values, {options.axis, true})), {options.axis, options.keepdims});
  const Variable count = count_along(x, options.axis);
  return total / cast(options.ddof == 0 ? count : maximum(count - options.ddof, 0), total.dtype());
}

Variable std(const Operand& x, const VarianceOptions& options) {
  const Site site(x, "std");
  return sqrt(var(x, options));
}

Variable argmax(const Operand& x, const ReduceOptions& options) {
  const Site site(x, "argmax");
  return position_of_extreme(x, options, max);
}

Variable argmin(const Operand& x, const ReduceOptions& options) {
  const Site site(x, "argmin");
  return position_of_extreme(x, options, min);
}

bool is_exponent_shift(const Apply& node) { return scalar_op_of(node) == &exponent_shift_op; }

Variable logsumexp(const Operand& x, const ReduceOptions& options) {
  const Site site(x, "logsumexp");
  const Variable values = as_float(x);
  const Variable shift = exponent_shift(values, options.axis);
  const Variable kept = log_of_total(sum(exp(values - shift), {options.axis, true})) + shift;
  return options.keepdims ? kept : dimshuffle(kept, other_axes(checked_axes(options.axis, x), x.ndim()));
}

Variable softmax_over(const Variable& x, const Axes& axes) {
  const Variable weights = exp(x - exponent_shift(x, axes));
  return weights / sum(weights, {axes, true});
}

Variable softmax(const Operand& x, AxisOption option) {
  const Site site(x, "softmax");
  return softmax_over(as_float(x), option.axis.value_or(-1));
}

Variable log_softmax(const Operand& x, AxisOption option) {
  const Site site(x, "log_softmax");
  const Axes axis = option.axis.value_or(-1);
  const Variable values = as_float(x);
  const Variable shifted = values - exponent_shift(values, axis);
  return shifted - log(sum(exp(shifted), {axis, true}));
}

Loaders statistics_loaders() { return loader_for(exponent_shift_op); }

}  // namespace kroton
