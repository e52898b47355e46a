// Chooses a GPU's schedule for a kernel, and turns checks into GPU kernels.

#include "codegen/gpu/schedules.h"
#include "codegen/schedule/cost.h"

namespace kroton::codegen::gpu {

void schedule(Kernel kernel, const ScheduleContext& context) {
  if (kernel.kind == Kernel::Kind::Product) return gpu::schedule_product(kernel, context);
  simplify_axes(kernel);
  const auto use = [&](const char* description, void (*chosen)(const Kernel&, const ScheduleContext&)) {
    context.choices.emplace_back(description);
    chosen(kernel, context);
  };
  if (kernel.kind == Kernel::Kind::Recurrence) return gpu::schedule_recurrence(kernel, context);
  if (kernel.kind == Kernel::Kind::Sort) return use("merge sort", gpu::schedule_sort);
  if (kernel.inner == 0) return use("a thread for each point", gpu::schedule_map);
  if (kernel.kind == Kernel::Kind::Scatter) return gpu::schedule_scatter(kernel, context);
  use("a team of threads for each result", gpu::schedule_reduction);
}

int points_at_once(const Kernel& kernel, const ScheduleContext& context) {
  const int instructions = PointCost(kernel, context.target).instructions;
  if (context.effort == Effort::Minimal || instructions > 200) return 1;
  return instructions <= 24 ? 8 : 4;
}

bool suits_one_block(const Kernel& kernel, std::int64_t points) {
  // A product mostly reads from the cache, and a call of the library takes longer than a plain launch.
  if (kernel.kind == Kernel::Kind::Product) return points <= (1 << 16) && !kernel.library_call;
  const bool is_plain = kernel.kind == Kernel::Kind::Loops || kernel.inner == 0;
  return points <= (is_plain ? 1 << 14 : 1 << 8);
}

int threads_for_part(std::int64_t parts, std::int64_t points) {
  // Up to about this many blocks, each has a multiprocessor to itself.
  constexpr std::int64_t few_parts = 132;
  const int threads = power_of_two(points / 8, parts <= few_parts ? 1024 : parts <= 4 * few_parts ? 512 : 256);
  // With larger blocks fewer parts run at once, so that long rows stay in the cache from one kernel to the next.
  constexpr int points_per_thread = 32;
  return std::max({threads, power_of_two(points / points_per_thread, 1024), power_of_two(points, 256), warp});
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
