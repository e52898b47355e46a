// Packing for maps and reductions. If a kernel would read a strided operand many times, the operand is first copied
// into an order in which vectors can load it whole.

#include <algorithm>

#include "codegen/cpu/schedules.h"
#include "codegen/cpu/walk.h"
#include "codegen/ir/analysis.h"

namespace kroton::codegen {
namespace {

constexpr std::int64_t min_uses = 16;
constexpr std::int64_t min_points_to_pack = 4096;

/// The axis that vectors would run along if these loads were contiguous along every axis. It is -1 if scalar code would
/// be the cheapest.
int best_axis_without(Kernel kernel, std::span<const Scalar> loads, const ScheduleContext& context) {
  ScalarPool& pool = kernel.pool();
  ScalarMap<Scalar> in_order;
  for (const Scalar load : loads) {
    Scalar offset = pool.integer(std::ssize(in_order));
    for (const int axis : axes_in(load.axes())) offset = offset + pool.index(axis);
    in_order.emplace(load.node(), pool.load(load.dtype(), load.buffer(), offset));
  }
  kernel.transform_expressions(load_replacer(std::move(in_order)));
  NestBuilder unused(pool, context);
  const Walk walk(kernel, context, unused, kernel.all_axes());
  for (int axis = 0; axis < kernel.rank(); ++axis) {
    if (walk.vectorizes(axis_bit(axis))) return axis;
  }
  return -1;
}

Scalar pack(const Kernel& kernel, Scalar load, int last_axis, const ScheduleContext& context) {
  ScalarPool& pool = kernel.pool();
  std::vector<int> axes = axes_in(load.axes() & ~axis_bit(last_axis));
  axes.push_back(last_axis);
  Kernel packing;
  std::vector<Scalar> own_positions;
  std::vector<Scalar> renamed(kernel.rank());
  for (const int axis : axes) {
    renamed[axis] = pool.index(packing.rank());
    packing.extents.push_back(kernel.extents[axis]);
    own_positions.push_back(pool.index(axis));
  }
  const Scalar offset = row_major_offset(pool, packing.extents, own_positions);
  const BufferId copy = context.program.add_buffer(load.dtype(), kernel.count(load.axes()));
  ScalarRewriter rename = index_replacer(renamed);
  packing.stores = {{copy, rename(offset), rename(load)}};
  // A kernel with no points reads nothing, so its packing kernel must not read anything either.
  const Scalar has_points = cast(kernel.count(kernel.all_axes() & ~load.axes()) > 0, DType::Int64);
  packing.extents.front() = packing.extents.front() * has_points;
  if (!context.hoist(packing)) schedule(packing, context);
  return pool.load(load.dtype(), copy, offset);
}

}  // namespace

void pack_reused_operands(Kernel& kernel, const ScheduleContext& context) {
  if (kernel.rank() < 2 || context.estimate(kernel.count(kernel.all_axes())) < min_points_to_pack) return;
  std::vector<Scalar> reused = accesses_of(kernel.expressions());
  std::erase_if(reused, [&](Scalar load) {
    const auto is_in_order = [&](int axis) { return is_contiguous(load.operand(0), axis); };
    return context.estimate(kernel.count(kernel.all_axes() & ~load.axes())) < min_uses ||
           std::ranges::all_of(axes_in(load.axes()), is_in_order);
  });
  const int axis = reused.empty() ? -1 : best_axis_without(kernel, reused, context);
  if (axis < 0) return;
  ScalarMap<Scalar> packed;
  for (const Scalar load : reused) {
    if (!is_contiguous(load.operand(0), axis)) packed.emplace(load.node(), pack(kernel, load, axis, context));
  }
  kernel.transform_expressions(load_replacer(std::move(packed)));
}

}  // namespace kroton::codegen
