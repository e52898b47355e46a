#include "codegen/cpu/schedules.h"
#include "codegen/gpu/schedules.h"

namespace kroton::codegen::gpu {

void schedule(Kernel kernel, const ScheduleContext& context) {
  if (kernel.kind == Kernel::Kind::Product) return gpu::schedule_product(kernel, context);
  simplify_axes(kernel);
  if (kernel.kind == Kernel::Kind::Recurrence) return gpu::schedule_recurrence(kernel, context);
  if (kernel.kind == Kernel::Kind::Sort) return gpu::schedule_sort(kernel, context);
  if (kernel.inner == 0) return gpu::schedule_map(kernel, context);
  (kernel.kind == Kernel::Kind::Scatter ? gpu::schedule_scatter : gpu::schedule_reduction)(kernel, context);
}

void schedule_check(const Check& check, std::span<const Bind> reported, const ScheduleContext& context) {
  ScalarPool& pool = check.holds.pool();
  const BufferId status = context.program.status.value();
  std::vector<Assignment> words;
  const auto add = [&](Scalar word) { words.push_back({status, pool.integer(std::ssize(words)), word}); };
  add(pool.integer(check.number + 1));
  add(pool.integer(std::ssize(reported)));
  for (const auto& [symbol, value] : reported) {
    add(pool.integer(symbol));
    add(value);
  }
  Scalar& capacity = context.program.buffers[status].count;
  capacity = max(capacity, std::ssize(words));

  Grid grid(pool, context, 1);
  grid.when(~check.holds & (grid.reload(status, pool.integer(0)) == 0), [&] { grid.write(1, std::move(words)); });
  grid.launch(pool.integer(1));
}

}  // namespace kroton::codegen::gpu
