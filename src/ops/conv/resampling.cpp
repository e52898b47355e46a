// `resize` and `adaptive_avg_pool`. Both work on one axis at a time, and are composed from gathers.

#include <kroton/convolution.h>
#include <kroton/indexing.h>
#include <kroton/reductions.h>
#include <kroton/scan.h>

#include "ops/core/axes.h"
#include "ops/core/promotion.h"
#include "ops/elementwise/scalar_op.h"
#include "ops/index/subtensor.h"
#include "ops/shape/shape_ops.h"

namespace kroton {
namespace {

/// One axis, before and after.
struct Resampling {
  Resampling(const Variable& x, int own_axis, const Variable& extent)
      : axis(own_axis),
        count(as_extent(extent)),
        source(expect_elements(x, axis, "an axis has {} elements, and resampling needs at least {}")),
        length(shape(source, axis)),
        numbers(checked_arange(count, "the least extent is {}, and {} is under that")) {}

  Variable at(const Variable& positions) const { return index_along(source, axis, clip(positions, 0, length - 1)); }

  /// Adds the axes that come after the resampled one.
  Variable aligned(Variable x) const {
    for (int later = axis + 1; later < source.ndim(); ++later) x = expand_dims(x, -1);
    return x;
  }

  int axis;
  Variable count;
  Variable source;
  Variable length;
  Variable numbers;
};

int first_axis_for(const Variable& x, const Extents& extents) {
  if (std::ssize(extents) > x.ndim()) reject<ShapeError>("{} does not have {} axes", x, extents.size());
  return x.ndim() - static_cast<int>(extents.size());
}

/// Keys's kernel, with the parameter that PyTorch and OpenCV use.
Variable cubic_weight(const Variable& distance, bool is_outer) {
  constexpr double a = -0.75;
  return is_outer ? a * (distance - 1) * square(distance - 2)
                  : (distance - 1) * (((a + 2) * distance - 1) * distance - 1);
}

/// All the axes in one gather, which stores nothing in between.
Variable nearest(Variable x, int first, const Extents& extents, bool aligns_corners) {
  std::vector<Index> items(first, slice());
  for (int axis = first; axis < x.ndim(); ++axis) {
    const Resampling line(x, axis, extents[axis - first]);
    const Variable gaps = maximum(line.count - 1, 1);
    items.emplace_back(line.aligned(aligns_corners ? floor_div(2 * line.numbers * (line.length - 1) + gaps, 2 * gaps)
                                                   : floor_div(line.numbers * line.length, maximum(line.count, 1))));
    x = line.source;
  }
  return subtensor(x, items);
}

Variable resized(const Resampling& line, ResizeOptions options) {
  // Each position is an exact fraction.
  const Variable divisor = options.align_corners ? maximum(line.count - 1, 1) : 2 * maximum(line.count, 1);
  const Variable dividend =
      options.align_corners ? line.numbers * (line.length - 1) : (2 * line.numbers + 1) * line.length - line.count;
  const Variable left = floor_div(dividend, divisor);
  const Variable fraction = (dividend - left * divisor) / divisor;
  const auto term = [&](int offset, const Variable& weight) {
    return absorbing_mul(line.aligned(cast(weight, line.source.dtype())), line.at(left + offset));
  };
  if (options.method == Interpolation::Linear) return term(0, 1 - fraction) + term(1, fraction);
  return term(-1, cubic_weight(1 + fraction, true)) + term(0, cubic_weight(fraction, false)) +
         term(1, cubic_weight(1 - fraction, false)) + term(2, cubic_weight(2 - fraction, true));
}

Variable averaged(const Resampling& line) {
  const Variable count = maximum(line.count, 1);
  const Variable width = floor_div(line.length, count);
  const Variable starts = expand_dims(floor_div(line.numbers * line.length, count), 1);
  const Variable ends = expand_dims(floor_div((line.numbers + 1) * line.length + count - 1, count), 1);
  const Variable positions = starts + arange(width + 2);
  const Variable terms = where(line.aligned(positions < ends), line.at(positions), 0);
  const Variable uneven = sum(terms, {line.axis + 1}) / line.aligned(cast(squeeze(ends - starts, 1), terms.dtype()));

  Extents split = shape(line.source);
  split[line.axis] = line.count;
  split.insert(split.begin() + line.axis + 1, width);
  const Variable even =
      mean(reshape(index_along(line.source, line.axis, slice(0, line.count * width)), split), {line.axis + 1});
  return specify_shape(ifelse(line.length % count == 0, even, uneven), shape(uneven));
}

}  // namespace

Variable resize(const Operand& x, const Extents& extents, ResizeOptions options) {
  const Site site(x, "resize");
  const int first = first_axis_for(x, extents);
  if (options.method == Interpolation::Nearest) return nearest(x, first, extents, options.align_corners);
  Variable result = float_or_float64(x);
  // The last axis is the slowest to gather along, so it comes first, while an image that grows is still small.
  for (int axis = x.ndim() - 1; axis >= first; --axis) result = resized({result, axis, extents[axis - first]}, options);
  return result;
}

Variable adaptive_avg_pool(const Operand& x, const Extents& extents) {
  const Site site(x, "adaptive_avg_pool");
  const int first = first_axis_for(x, extents);
  Variable result = float_or_float64(x);
  for (int axis = first; axis < x.ndim(); ++axis) result = averaged({result, axis, extents[axis - first]});
  return result;
}

}  // namespace kroton
