// Chooses a GPU's schedule for a kernel, and turns checks into GPU kernels.

#include "codegen/gpu/schedules.h"
#include "codegen/schedule/axes.h"

namespace kroton::codegen::gpu {

void schedule(Kernel kernel, const ScheduleContext& context) {
  if (kernel.kind == Kernel::Kind::Product) return gpu::schedule_product(kernel, context);
  simplify_axes(kernel);
  const auto use = [&](const char* description, void (*chosen)(const Kernel&, const ScheduleContext&)) {
    context.choices.emplace_back(description);
    chosen(kernel, context);
  };
  if (kernel.kind == Kernel::Kind::Recurrence) return use("a thread for each line", gpu::schedule_recurrence);
  if (kernel.kind == Kernel::Kind::Sort) return use("merge sort", gpu::schedule_sort);
  if (kernel.inner == 0) return use("a thread for each point", gpu::schedule_map);
  if (kernel.kind == Kernel::Kind::Scatter) return use("points sorted by place", gpu::schedule_scatter);
  use("a team of threads for each result", gpu::schedule_reduction);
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
