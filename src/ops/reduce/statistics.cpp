// Reductions that are compositions of others.

#include "ops/reduce/statistics.h"

#include <kroton/grad.h>

#include <cmath>
#include <limits>

#include "graph/diagnostics.h"
#include "graph/site.h"
#include "ops/core/axes.h"
#include "ops/core/loaders.h"
#include "ops/core/promotion.h"
#include "ops/elementwise/scalar_op.h"
#include "ops/reduce/reduce.h"
#include "ops/shape/shape_ops.h"

namespace kroton {
namespace {

constexpr ScalarOp nan_to_lowest_op{
    .name = "nan_to_lowest",
    .value = [](Scalar x) { return codegen::max(x, -HUGE_VAL); },
    .slopes = {[](const Variable&, const Variable&) { return 1; }},
    .reference = [](double x) { return std::isnan(x) ? -HUGE_VAL : x; },
};

// Subtracting an infinite maximum from itself would give NaN, so the shift is 0 in that case.
constexpr ScalarOp exponent_shift_op{
    .name = "exponent_shift",
    .value = [](Scalar x) { return select(abs(x) < HUGE_VAL, x, 0); },
    .slopes = {[](const Variable& x, const Variable&) { return isfinite(x); }},
    .reference = [](double x) { return std::isfinite(x) ? x : 0; },
};

Variable exponent_shift(const Variable& x, const Axes& axes) {
  return apply(exponent_shift_op, {highest_number(x, axes)});
}

// The value of a softmax does not depend on the shift, but its derivatives deliberately go through the shift. The slope
// of the largest element is then the negated sum of the other elements' slopes. The direct slope would have the factor
// 1 - p, which cancels as p nears 1.
Variable shifted_for_softmax(const Variable& x, const Axes& axes) { return x - exponent_shift(x, axes); }

/// log(sum(exp(shifted))) with the axes kept, where the largest element of `shifted` is 0. That element has the weight
/// 1, so the sum rounds small weights away. A second sum, of only the other weights, tells how much was lost. The loss
/// is added to the result as it is, because the logarithm's slope is 1 near 1.
Variable log_of_total_weight(const Variable& shifted, const Axes& axes) {
  const Variable weights = exp(shifted);
  const Variable total = sum(weights, {axes, true});
  const Variable others = sum(select(weights < 1, weights, 0), {axes, true});
  const Variable rounded = log_of_total(total);
  return straight_through(rounded + select(total < 2, others - (total - 1), 0), rounded);
}

/// A sum of up to 2^40 terms cannot overflow if each term is scaled by this.
constexpr double headroom = 0x1p-40;

// The mean, given the plain sum, the sum of the scaled terms, and the count. The scaled sum is used only if the plain
// sum is not finite.
constexpr ScalarOp mean_of_sums_op{
    .name = "mean_of_sums",
    .value =
        [](Scalar total, Scalar scaled, Scalar count) {
          const Scalar is_finite = abs(total) < HUGE_VAL;
          return select(is_finite, total, scaled) / select(is_finite, count, count * headroom);
        },
    .slopes = {[](const Variable&, const Variable&, const Variable& count, const Variable&) {
      return reciprocal(count);
    }},
    .reference = [](double total, double scaled,
                    double count) { return std::isfinite(total) ? total / count : scaled / count / headroom; },
};

Variable as_float(const Variable& x) { return cast(x, float_for(x.dtype())); }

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

Variable count_along(const Variable& x, const Axes& axes) {
  Variable count;
  for (const int axis : checked_axes(axes, x)) count = count.defined() ? count * shape(x, axis) : shape(x, axis);
  return count.defined() ? count : 1;
}

Variable highest_number(const Variable& x, const Axes& axes) {
  return max_or_lowest(apply(nan_to_lowest_op, {x}), {axes, true});
}

Variable with_reduced_shape(const Variable& kept, const ReduceOptions& options) {
  return options.keepdims ? kept : dimshuffle(kept, other_axes(checked_axes(options.axis, kept), kept.ndim()));
}

Variable mean(const Operand& x, const ReduceOptions& options) {
  const Site site(x, "mean");
  const Variable total = sum(float_or_float64(x), options);
  const Variable count = cast(count_along(x, options.axis), total.dtype());
  return is_float(x.dtype()) ? apply(mean_of_sums_op, {total, sum(x * headroom, options), count}) : total / count;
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
  const Variable shift = stop_gradient(exponent_shift(values, options.axis));
  return with_reduced_shape(log_of_total_weight(values - shift, options.axis) + shift, options);
}

Variable softmax_over(const Variable& x, const Axes& axes) {
  const Variable weights = exp(shifted_for_softmax(x, axes));
  return weights / sum(weights, {axes, true});
}

Variable log_softmax_over(const Variable& x, const Axes& axes) {
  const Variable shifted = shifted_for_softmax(x, axes);
  return shifted - log_of_total_weight(shifted, axes);
}

Variable softmax(const Operand& x, AxisOption option) {
  const Site site(x, "softmax");
  return softmax_over(as_float(x), option.axis.value_or(-1));
}

Variable log_softmax(const Operand& x, AxisOption option) {
  const Site site(x, "log_softmax");
  return log_softmax_over(as_float(x), option.axis.value_or(-1));
}

Loaders statistics_loaders() { return loaders_for({&exponent_shift_op, &mean_of_sums_op, &nan_to_lowest_op}); }

}  // namespace kroton
