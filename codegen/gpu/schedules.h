#pragma once

// From kernels to a GPU's commands. Threads that are neighbours touch neighbouring elements, nothing is atomic, and the
// order of every sum follows from the extents alone.

#include "codegen/gpu/grid.h"

namespace kroton::codegen::gpu {

void schedule(Kernel kernel, const ScheduleContext& context);

/// Schedules the check as a kernel. If the check is the run's first failure, the kernel records it in the status
/// buffer, along with the `reported` symbols. The run itself goes on.
void schedule_check(const Check& check, std::span<const Bind> reported, const ScheduleContext& context);

/// Whether the kernel is small enough for several copies of its body.
bool is_worth_unrolling(const Kernel& kernel, const ScheduleContext& context);

void schedule_map(const Kernel& kernel, const ScheduleContext& context);
void schedule_recurrence(const Kernel& kernel, const ScheduleContext& context);
void schedule_reduction(const Kernel& kernel, const ScheduleContext& context);
void schedule_scatter(const Kernel& kernel, const ScheduleContext& context);
void schedule_sort(const Kernel& kernel, const ScheduleContext& context);
void schedule_product(const Kernel& kernel, const ScheduleContext& context);

}  // namespace kroton::codegen::gpu
