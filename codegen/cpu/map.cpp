// The schedule that visits each point once and combines nothing.

#include <algorithm>

#include "codegen/cpu/schedules.h"
#include "codegen/cpu/walk.h"

namespace kroton::codegen {
namespace {

/// If the kernel gathers from each row at the same positions, this is how many rows fit in the nearest cache. Otherwise
/// it is 0.
std::int64_t rows_that_share_positions(const Kernel& kernel, const ScheduleContext& context) {
  const int columns = kernel.rank() - 1;
  if (columns < 1) return 0;
  const std::int64_t rows = context.estimate(kernel.count(kernel.all_axes() & ~axis_bit(columns)));
  for (const Scalar load : accesses_of(kernel.expressions())) {
    const Scalar position = split_along(load.operand(0), columns).varying;
    if (!position.reads_memory() || contains(position.axes(), columns - 1)) continue;
    const std::int64_t elements =
        context.estimate(context.program.buffers[load.buffer()].count) / std::max<std::int64_t>(rows, 1) +
        context.estimate(kernel.extents[columns]);
    return std::min(context.target.l1_bytes / std::max<std::int64_t>(2 * elements * size_of(load.dtype()), 1),
                    context.estimate(kernel.extents[columns - 1]));
  }
  return 0;
}

}  // namespace

void schedule_map(const Kernel& kernel, const ScheduleContext& context) {
  if (try_schedule_interleaved(kernel, context) || try_schedule_transposing(kernel, context)) return;
  NestBuilder nest(kernel.pool(), context);
  Walk walk(kernel, context, nest, kernel.all_axes());
  const Scalar tasks = walk.divide(kernel.all_axes());
  context.choices.push_back(walk.description());
  constexpr std::int64_t min_rows = 4;
  const std::int64_t rows = rows_that_share_positions(kernel, context);
  if (rows >= min_rows && walk.vectorizes(axis_bit(kernel.rank() - 1))) {
    walk.store_by_columns(rows);
  } else {
    walk.store_everywhere();
  }
  nest.finish(tasks, walk.is_tiny());
}

}  // namespace kroton::codegen
