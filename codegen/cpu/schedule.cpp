#include <algorithm>

#include "codegen/cpu/schedules.h"
#include "codegen/cpu/walk.h"
#include "codegen/cpu/winograd/winograd.h"
#include "codegen/ir/analysis.h"

namespace kroton::codegen {

void schedule(Kernel kernel, const ScheduleContext& context) {
  // Joining axes would hide a convolution's taps.
  if (const auto convolution = winograd::Convolution::find(kernel, context))
    return (convolution->is_filter_gradient ? winograd::schedule_filter_gradient : winograd::schedule_output)(
        kernel, *convolution, context);
  simplify_axes(kernel);
  switch (kernel.kind) {
    case Kernel::Kind::Loops:
      pack_reused_operands(kernel, context);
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

double likely_cycles(const Kernel& kernel, const Target& target, const Estimator& estimate) {
  double instructions = 0;
  int lanes = target.vector_bytes;
  for (const Scalar node : nodes_of(kernel.expressions())) {
    if (node.axes() == 0 || !(node.reads_memory() || is_float(node.dtype()))) continue;
    lanes = std::min(lanes, target.lanes(node.dtype()));
    const bool is_in_tile = kernel.kind == Kernel::Kind::Product && (node.axes() & kernel.inner) != 0;
    if (!is_in_tile || node.is(kernel.term))
      instructions += cost_of(node) *
                      static_cast<double>(estimate(kernel.count(
                          is_in_tile || kernel.kind != Kernel::Kind::Product ? kernel.all_axes() : kernel.outer())));
  }
  return instructions / lanes / instructions_per_cycle;
}

}  // namespace kroton::codegen
