#include "codegen/schedule/schedules.h"
#include "codegen/schedule/winograd.h"

namespace kroton::codegen {

void schedule(Kernel kernel, const ScheduleContext& context) {
  // Joining axes would hide a convolution's taps.
  if (const auto convolution =
          kernel.kind == Kernel::Kind::Product ? winograd::Convolution::find(kernel, context) : std::nullopt)
    return (convolution->is_filter_gradient ? winograd::schedule_filter_gradient : winograd::schedule_output)(
        kernel, *convolution, context);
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

}  // namespace kroton::codegen
