#include <algorithm>
#include <unordered_set>

#include "codegen/ir/analysis.h"
#include "codegen/ir/arithmetic.h"
#include "codegen/schedule/schedules.h"

namespace kroton::codegen {
namespace {

/// Whether expressions use two neighbouring axes only as `first * extent of second + second`.
class RunsAsOne {
 public:
  RunsAsOne(int first, Scalar second_extent) : first_(first), second_extent_(second_extent) {}

  bool operator()(Scalar x) {
    if ((x.axes() & (axis_bit(first_) | axis_bit(first_ + 1))) == 0 || !visited_.insert(x.node()).second) return true;
    const auto outer = stride_along(x, first_);
    const auto inner = stride_along(x, first_ + 1);
    if (outer && inner) return same_product(*outer, *inner * second_extent_);
    return std::ranges::all_of(x.operands(), std::ref(*this));
  }

 private:
  int first_;
  Scalar second_extent_;
  std::unordered_set<const ScalarNode*> visited_;
};

/// Pins an axis at 0 and takes it out.
void remove_axis(Kernel& kernel, int removed) {
  ScalarPool& pool = kernel.pool();
  std::vector<Scalar> positions(kernel.rank());
  positions[removed] = pool.integer(0);
  for (int axis = removed + 1; axis < kernel.rank(); ++axis) positions[axis] = pool.index(axis - 1);
  kernel.transform_expressions(index_replacer(positions));
  const AxisSet before = axis_bit(removed) - 1;
  kernel.inner = (kernel.inner & before) | ((kernel.inner >> 1) & ~before);
  kernel.extents.erase(kernel.extents.begin() + removed);
}

}  // namespace

void simplify_axes(Kernel& kernel) {
  for (int axis = kernel.rank() - 1; axis >= 0; --axis) {
    if (kernel.extents[axis].as_integer() == 1 && !contains(kernel.inner, axis)) remove_axis(kernel, axis);
  }
  for (int axis = kernel.rank() - 2; axis >= 0; --axis) {
    if (contains(kernel.inner, axis) != contains(kernel.inner, axis + 1)) continue;
    RunsAsOne runs_as_one(axis, kernel.extents[axis + 1]);
    if (!std::ranges::all_of(kernel.expressions(), std::ref(runs_as_one))) continue;
    kernel.extents[axis + 1] = kernel.extents[axis] * kernel.extents[axis + 1];
    remove_axis(kernel, axis);
  }
}

}  // namespace kroton::codegen
