#pragma once

// A CPU's schedule for each kind of kernel.

#include "codegen/schedule/axes.h"

namespace kroton::codegen {

/// Chooses among the schedules below. For a GPU, see `gpu::schedule`.
void schedule(Kernel kernel, const ScheduleContext& context);

/// Finds the arrays that the kernel would read many times with strided loads. Makes the kernel read a copy of each,
/// which is contiguous along the vector axis.
void pack_reused_operands(Kernel& kernel, const ScheduleContext& context);

void schedule_map(const Kernel& kernel, const ScheduleContext& context);
void schedule_scatter(const Kernel& kernel, const ScheduleContext& context);
void schedule_recurrence(const Kernel& kernel, const ScheduleContext& context);
void schedule_reduction(const Kernel& kernel, const ScheduleContext& context);
void schedule_product(const Kernel& kernel, const ScheduleContext& context);
void schedule_sort(const Kernel& kernel, const ScheduleContext& context);

}  // namespace kroton::codegen
