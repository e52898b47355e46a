// Chooses a CPU's schedule for a kernel.

#include "codegen/cpu/schedules.h"
#include "codegen/cpu/winograd/winograd.h"

namespace kroton::codegen {

void schedule(Kernel kernel, const ScheduleContext& context) {
  // Joining axes would hide a convolution's taps.
  if (const auto convolution = winograd::Problem::find(kernel, context)) {
    context.choices.emplace_back("Winograd F(2x2, 3x3)");
    if (convolution->is_filter_gradient) return winograd::schedule_filter_gradient(kernel, *convolution, context);
    return winograd::schedule_output(kernel, *convolution, context);
  }
  simplify_axes(kernel);
  switch (kernel.kind) {
    case Kernel::Kind::Loops:
      if (try_schedule_rare_sum(kernel, context)) return;
      pack_reused_operands(kernel, context);
      unroll_short_reduction(kernel, context);
      unroll_short_results(kernel, context);
      if (kernel.inner == 0) return schedule_map(kernel, context);
      return schedule_reduction(kernel, context);
    case Kernel::Kind::Scatter:
      return schedule_scatter(kernel, context);
    case Kernel::Kind::Product:
      if (!try_schedule_narrow_product(kernel, context) && !try_schedule_symmetric_product(kernel, context))
        schedule_product(kernel, context);
      return;
    case Kernel::Kind::Recurrence:
      if (!try_schedule_compaction(kernel, context) && !try_schedule_sum_in_pieces(kernel, context))
        schedule_recurrence(kernel, context);
      return;
    case Kernel::Kind::Sort:
      if (!try_schedule_sort_side_by_side(kernel, context) && !try_schedule_sort_by_prefixes(kernel, context))
        schedule_sort(kernel, context);
      return;
  }
}

}  // namespace kroton::codegen
