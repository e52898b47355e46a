#include "codegen/cpu/matmul/product_roles.h"

#include <algorithm>

#include "codegen/ir/analysis.h"
#include "codegen/ir/arithmetic.h"
#include "codegen/schedule/axes.h"

namespace kroton::codegen {
namespace {

/// How dividing a kernel along one axis would divide the buffers that it touches.
class Division {
 public:
  Division(const Kernel& kernel, const ScheduleContext& context, int axis) : context_(context) {
    const auto add = [&](BufferId buffer, Scalar offset) {
      const BufferId root = context.program.buffers[buffer].root;
      const std::optional<Scalar> stride = stride_along(offset, axis);
      const bool is_divided = contains(offset.axes(), axis) && !offset.reads_memory();
      // A flattened axis has no stride, and runs through the whole buffer.
      const std::int64_t period =
          context.estimate(stride ? *stride * kernel.extents[axis] : context.program.buffers[root].count);
      const auto before = context.divisions.find(root);
      if (!is_divided || (before != context.divisions.end() && before->second != period)) {
        crossing_ += context.estimate(kernel.count(offset.axes()));
      }
      if (is_divided) periods_.emplace(root, period);
    };
    for (const Scalar load : accesses_of(kernel.expressions())) add(load.buffer(), load.operand(0));
    for (const Store& store : kernel.stores) add(store.buffer, store.offset);
  }

  /// How many elements would cross between cores, because every thread reads them or because an earlier kernel left
  /// them in another core's cache.
  std::int64_t crossing() const { return crossing_; }
  void adopt() const { context_.divisions.insert(periods_.begin(), periods_.end()); }

 private:
  const ScheduleContext& context_;
  Divisions periods_;
  std::int64_t crossing_ = 0;
};

}  // namespace

ProductRoles::ProductRoles(Kernel& kernel, const ScheduleContext& context) : factors(factors_of(kernel.term).value()) {
  // Vectors run along the last axis that only one factor has, because the results are contiguous along that axis.
  const ProductAxes axes(kernel, factors);
  columns = axes_in(axes.right).back();
  rows = flatten_axes(kernel, axes.left);

  constexpr std::int64_t min_inner_depth = 4;
  const auto length_of = [&](int axis) { return context.estimate(kernel.extents[axis]); };
  depth = kernel.rank() - 1;
  if (length_of(depth) < min_inner_depth) depth = std::ranges::max(axes_in(kernel.inner), {}, length_of);
  if (kernel.inner != axis_bit(depth)) outer_depth = flatten_axes(kernel, kernel.inner & ~axis_bit(depth));

  factors = factors_of(kernel.term).value();
  if (contains(factors.left.axes(), columns)) std::swap(factors.left, factors.right);
  batches = kernel.outer() & ~axes.left & ~axis_bit(columns);
  const Division by_rows(kernel, context, rows);
  const Division by_columns(kernel, context, columns);
  divides_columns = by_columns.crossing() < by_rows.crossing();
  const Division& chosen = divides_columns ? by_columns : by_rows;
  chosen.adopt();
}

}  // namespace kroton::codegen
