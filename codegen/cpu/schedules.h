#pragma once

// The schedule for each kind of kernel.

#include "codegen/schedule/schedule.h"

namespace kroton::codegen {

/// Drops axes of extent 1, and joins neighbouring axes that every access runs through as one.
void simplify_axes(Kernel& kernel);

/// Makes the last of some axes run through the points of them all, and leaves the others an extent of 1. Returns it.
int flatten_axes(Kernel& kernel, AxisSet axes);

/// Has the kernel read a copy, in the order of its vectors, of each array that it would otherwise pick apart
/// again and again.
void pack_reused_operands(Kernel& kernel, const ScheduleContext& context);

void schedule_map(const Kernel& kernel, const ScheduleContext& context);
void schedule_scatter(const Kernel& kernel, const ScheduleContext& context);
void schedule_recurrence(const Kernel& kernel, const ScheduleContext& context);
void schedule_reduction(const Kernel& kernel, const ScheduleContext& context);
void schedule_product(const Kernel& kernel, const ScheduleContext& context);
void schedule_sort(const Kernel& kernel, const ScheduleContext& context);

}  // namespace kroton::codegen
