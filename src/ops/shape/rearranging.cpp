// Array functions that are composed from slices and `concatenate`, and `linspace`.

#include <kroton/arrays.h>
#include <kroton/indexing.h>

#include "ops/core/axes.h"
#include "ops/core/promotion.h"
#include "ops/elementwise/scalar_op.h"
#include "ops/index/subtensor.h"
#include "ops/shape/shape_ops.h"

namespace kroton {

Variable flip(const Operand& x, const FlipOptions& options) {
  const Site site(x, "flip");
  std::vector<Index> items(x.ndim(), slice());
  for (const int axis : checked_axes(options.axis, x)) items[axis] = slice(none, none, -1);
  return subtensor(x, items);
}

Variable roll(const Operand& x, const Variable& shift, AxisOption option) {
  const Site site(x, "roll");
  if (!option.axis) return reshape(roll(flatten(x), shift, {0}), shape(x));
  const int axis = checked_axis(*option.axis, x);
  const Variable length = shape(x, axis);
  const Variable cut = length - as_extent(shift) % maximum(length, 1);
  // With slices, a shift that is only known in the call would give the result a data-dependent extent.
  if (constant_value(shift) == nullptr) {
    const Variable source = arange(length) + cut;
    return specify_shape(index_along(x, axis, select(source < length, source, source - length)), shape(x));
  }
  const Variable joined =
      concatenate({index_along(x, axis, slice(cut, none)), index_along(x, axis, slice(0, cut))}, {axis});
  return specify_shape(joined, shape(x));
}

Variable diff(const Operand& x, DiffOptions options) {
  constexpr int max_order = 10'000;
  const Site site(x, "diff");
  const int axis = checked_axis(options.axis, x);
  if (options.n < 0 || options.n > max_order)
    reject<ValueError>("n must be from 0 to {}, not {}", max_order, options.n);
  Variable result = x;
  for (int i = 0; i < options.n; ++i) {
    const Variable later = index_along(result, axis, slice(1, none));
    const Variable earlier = index_along(result, axis, slice(0, -1));
    result = x.dtype() == DType::Bool ? later != earlier : later - earlier;
  }
  return result;
}

Variable linspace(const Operand& start, const Operand& stop, const Variable& count) {
  const Site site(start, "linspace");
  const std::vector<Variable> ends = promoted({start, stop});
  const Variable first = float_or_float64(ends[0]);
  const Variable last = float_or_float64(ends[1]);
  const Variable wanted = as_extent(count);
  Variable number = checked_arange(wanted, "the least count is {}, and {} is under that");
  while (number.ndim() <= std::max(first.ndim(), last.ndim())) number = expand_dims(number, -1);

  // Halves cannot overflow, even if the difference of the ends does.
  const Variable intervals = cast(maximum(wanted - 1, 1), first.dtype());
  const Variable span = last - first;
  const Variable half_step = select(isfinite(span), span * 0.5, last * 0.5 - first * 0.5) / intervals;
  const Variable half_way = cast(number, first.dtype()) * half_step;
  const Variable inner = where(isfinite(span), first + 2 * half_way, first + half_way + half_way);
  return where(number == 0, first, where(number == wanted - 1, last, inner));
}

std::vector<Variable> split(const Operand& x, const Extents& sizes, AxisOption option) {
  const Site site(x, "split");
  const int axis = checked_axis(option.axis.value_or(0), x);
  Extents starts{0};
  for (const Variable& size : sizes) starts.push_back(starts.back() + as_extent(size));
  const Variable whole =
      expect_extent(x, axis, starts.back(), "an extent of {} cannot be split into parts that add up to {}");
  std::vector<Variable> parts;
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    const Variable part = index_along(whole, axis, slice(starts[i], starts[i + 1]));
    const Tensor* const known = constant_value(sizes[i]);
    if (known != nullptr && known->item<double>() < 0)
      reject<ValueError>("a part cannot have the extent {}", to_string(*known));
    parts.push_back(expect_extent(part, axis, sizes[i], "a part has the extent {}, and not {}"));
  }
  return parts;
}

std::vector<Variable> split(const Operand& x, int parts, AxisOption option) {
  const Site site(x, "split");
  if (parts < 1) reject<ValueError>("there must be at least 1 part, not {}", parts);
  const int axis = checked_axis(option.axis.value_or(0), x);
  const std::int64_t known = x.type().shape[axis];
  const Variable size = known != unknown ? Variable(known / parts) : floor_div(shape(x, axis), parts);
  const Variable whole =
      expect_extent(x, axis, size * parts, "an extent of {} is no multiple of the number of parts, as {} is");
  return split(whole, Extents(std::vector(parts, size)), option);
}

}  // namespace kroton
