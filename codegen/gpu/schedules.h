#pragma once

// From kernels to a GPU's commands. Threads that are neighbours touch neighbouring elements, nothing is atomic, and the
// order of every sum follows from the extents alone.

#include "codegen/gpu/grid.h"

namespace kroton::codegen::gpu {

void schedule(Kernel kernel, const ScheduleContext& context);

/// Schedules the check as a kernel. If the check is the run's first failure, the kernel records it in the status
/// buffer, along with the `reported` symbols. The run itself goes on.
void schedule_check(const Check& check, std::span<const Bind> reported, const ScheduleContext& context);

/// How many points a thread should take at once. Memory reaches its full speed only with several loads under way in
/// each thread, but each point takes a copy of the kernel's code.
int points_at_once(const Kernel& kernel, const ScheduleContext& context);

/// Whether a single block computes this many points of such a kernel in about the time that a launch takes.
bool suits_one_block(const Kernel& kernel, std::int64_t points);

/// How many threads each part of a fork should have, given the points of its largest kernel.
int threads_for_part(std::int64_t parts, std::int64_t points);

void schedule_map(const Kernel& kernel, const ScheduleContext& context);
void schedule_recurrence(const Kernel& kernel, const ScheduleContext& context);
/// It also takes a product, whose sums it does not divide among blocks.
void schedule_reduction(const Kernel& kernel, const ScheduleContext& context);
void schedule_scatter(const Kernel& kernel, const ScheduleContext& context);
void schedule_sort(const Kernel& kernel, const ScheduleContext& context);
void schedule_product(const Kernel& kernel, const ScheduleContext& context);

}  // namespace kroton::codegen::gpu
