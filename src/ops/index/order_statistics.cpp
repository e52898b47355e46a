// Quantiles and distinct elements, which are composed from `sort`.

#include <kroton/arrays.h>
#include <kroton/convolution.h>
#include <kroton/indexing.h>

#include <limits>

#include "ops/core/axes.h"
#include "ops/core/promotion.h"
#include "ops/elementwise/scalar_op.h"
#include "ops/index/subtensor.h"
#include "ops/reduce/statistics.h"
#include "ops/shape/shape_ops.h"

namespace kroton {
namespace {

/// The quantile along one axis, which keeps an extent of 1.
Variable quantile_along(const Variable& x, double q, int axis) {
  const Variable lines = expect_elements(x, axis, "an axis has {} elements, and a quantile needs at least {}");
  const Variable position = q * (shape(lines, axis) - 1);
  const Variable low = cast(position, DType::Int64);
  const Variable fraction = position - low;
  const Variable both = index_along(sort(lines, {axis}), axis, slice(low, low + 1 + (fraction > 0)));
  const Variable below = expand_dims(index_along(both, axis, 0), axis);
  const Variable above = expand_dims(index_along(both, axis, -1), axis);

  // The difference is exact for close elements, but may be infinite for far ones.
  const Variable weight = cast(fraction, x.dtype());
  const Variable gap = above - below;
  const Variable between =
      where(isfinite(gap), below + weight * gap, (1 - weight) * below + absorbing_mul(weight, above));
  return between +
         select(any(isnan(lines), {axis, true}), cast(std::numeric_limits<double>::quiet_NaN(), x.dtype()), -0.0);
}

}  // namespace

Variable quantile(const Operand& x, double q, const ReduceOptions& options) {
  const Site site(x, "quantile");
  if (!(q >= 0 && q <= 1)) reject<ValueError>("q is {}, and must be from 0 to 1", q);
  const Variable values = float_or_float64(x);
  const std::vector<int> axes = checked_axes(options.axis, x);
  if (axes.size() == 1) return with_reduced_shape(quantile_along(values, q, axes.front()), options);

  // Several axes become one, at the end.
  std::vector<int> order = other_axes(axes, x.ndim());
  Extents joined;
  std::vector<int> restored(x.ndim(), 'x');
  for (const int axis : order) {
    restored[axis] = static_cast<int>(joined.size());
    joined.push_back(shape(x, axis));
  }
  joined.push_back(count_along(x, axes));
  order.insert(order.end(), axes.begin(), axes.end());
  const Variable result =
      quantile_along(reshape(transpose(values, order), joined), q, static_cast<int>(joined.size()) - 1);
  return with_reduced_shape(dimshuffle(result, restored), options);
}

Variable median(const Operand& x, const ReduceOptions& options) {
  const Site site(x, "median");
  return quantile(x, 0.5, options);
}

Variable unique(const Operand& x) {
  const Site site(x, "unique");
  const Variable sorted = sort(flatten(x));
  const Variable before = sorted[slice(0, -1)];
  Variable is_new = sorted[slice(1, none)] != before;
  if (is_float(x.dtype())) is_new = is_new && !isnan(before);
  return sorted[pad(is_new, {{minimum(size(x), 1), 0}}, {.value = 1})];
}

}  // namespace kroton
