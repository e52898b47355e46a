#include "ops/core/axes.h"

#include <kroton/assertion.h>
#include <kroton/elementwise.h>

#include <algorithm>
#include <limits>
#include <numeric>

#include "graph/diagnostics.h"
#include "graph/leaves.h"
#include "ops/core/promotion.h"

namespace kroton {

int checked_axis(int axis, int rank, const Variable& x) {
  if (axis < -rank || axis >= rank) reject<ShapeError>("axis {} is out of range for {}", axis, x);
  return axis < 0 ? axis + rank : axis;
}

std::vector<int> checked_axes(const Axes& axes, const Variable& x) {
  std::vector<int> checked;
  for (const int given : axes.listed().value_or(all_axes(x.ndim()))) {
    const int axis = checked_axis(given, x);
    if (std::ranges::count(checked, axis) != 0) reject<ShapeError>("axis {} of {} is named twice", axis, x);
    checked.push_back(axis);
  }
  return checked;
}

std::vector<int> all_axes(int rank) {
  std::vector<int> axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

std::vector<int> other_axes(std::span<const int> axes, int rank) {
  std::vector<int> others = all_axes(rank);
  std::erase_if(others, [&](int axis) { return std::ranges::count(axes, axis) != 0; });
  return others;
}

Variable saturated_int64(const Variable& integers) {
  if (integers.dtype() != DType::UInt64) return cast(integers, DType::Int64);
  return cast(minimum(integers, std::numeric_limits<std::int64_t>::max()), DType::Int64);
}

Variable as_extent(const Variable& value) {
  if (!is_integer(value.dtype()) || value.ndim() != 0) {
    reject<TypeError>("{} is not an integer scalar{}", value,
                      value.node().op().name() == "div" ? "; use floor_div" : "");
  }
  return saturated_int64(value);
}

Variable exact_int64(const Variable& integers) {
  if (integers.dtype() != DType::UInt64 || is_literal(integers)) return promoted(integers, DType::Int64);
  const Variable wrapped = cast(integers, DType::Int64);
  return assert_that(wrapped, wrapped >= 0, "a uint64 does not fit in int64");
}

std::vector<Variable> with_extents(const Variable& first, const Extents& extents) {
  std::vector<Variable> inputs{first};
  for (const Variable& extent : extents) inputs.push_back(as_extent(extent));
  return inputs;
}

}  // namespace kroton
