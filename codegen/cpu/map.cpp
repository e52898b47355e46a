// The schedule that visits each point once and combines nothing.

#include "codegen/cpu/schedules.h"
#include "codegen/cpu/walk.h"

namespace kroton::codegen {

void schedule_map(const Kernel& kernel, const ScheduleContext& context) {
  if (try_schedule_interleaved(kernel, context) || try_schedule_transposing(kernel, context)) return;
  NestBuilder nest(kernel.pool(), context);
  Walk walk(kernel, context, nest, kernel.all_axes());
  const Scalar tasks = walk.divide(kernel.all_axes());
  context.choices.push_back(walk.description());
  walk.store_everywhere();
  nest.finish(tasks, walk.is_tiny());
}

}  // namespace kroton::codegen
