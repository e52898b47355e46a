// The schedules that visit each point once and combine nothing across lanes.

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

void schedule_recurrence(const Kernel& kernel, const ScheduleContext& context) {
  NestBuilder nest(kernel.pool(), context);
  Walk walk(kernel, context, nest, kernel.outer());
  const Scalar tasks = walk.divide(kernel.outer());
  context.choices.push_back(walk.description());
  walk.loops(kernel.outer(), 1, [&](int lanes) {
    const BufferId state = nest.local(kernel.term.dtype(), lanes);
    nest.write(lanes, {{state, nest.lane(), kernel.term.like(0)}});
    const Scalar next = carried_replacer(nest.reload(state, nest.lane()))(walk.for_lanes(kernel.term));
    Assignment result = walk.assignment(kernel.stores.front());
    result.value = carried_replacer(next)(result.value);
    result.offset = carried_replacer(next)(result.offset);
    walk.loops(kernel.inner, lanes, [&](int) { nest.write(lanes, {{state, nest.lane(), next}, result}); });
  });
  nest.finish(tasks * cast(kernel.count(kernel.inner) > 0, DType::Int64), walk.is_tiny());
}

}  // namespace kroton::codegen
