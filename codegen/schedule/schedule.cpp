#include "codegen/ir/analysis.h"
#include "codegen/schedule/schedules.h"

namespace kroton::codegen {

void schedule(Kernel kernel, const ScheduleContext& context) {
  simplify_axes(kernel);
  switch (kernel.kind) {
    case Kernel::Kind::Loops:
      return kernel.inner == 0 ? schedule_map(kernel, context) : schedule_reduction(kernel, context);
    case Kernel::Kind::Scatter:
      return schedule_scatter(kernel, context);
    case Kernel::Kind::Product:
      return schedule_product(kernel, context);
    case Kernel::Kind::Recurrence:
      return schedule_recurrence(kernel, context);
    case Kernel::Kind::Sort:
      return schedule_sort(kernel, context);
  }
}

Effort affordable_effort(std::span<const Kernel* const> kernels) {
  // LLVM's optimising back end takes some tens of microseconds an instruction. Either limit is about a second's worth.
  constexpr std::int64_t most_inlined = 10'000;
  constexpr std::int64_t most_optimized = 20'000;
  std::int64_t inlined = 0;
  std::int64_t called = 0;
  for (const Kernel* kernel : kernels) {
    for (const Scalar node : nodes_of(kernel->expressions())) {
      inlined += cost_of(node);
      ++called;
    }
  }
  if (called > most_optimized) return Effort::Minimal;
  return inlined > most_inlined ? Effort::Compact : Effort::Full;
}

}  // namespace kroton::codegen
