#pragma once

// A tiling region as one nest. Each task takes a block of rows through all of the region's kernels while the block is
// in the cache, and the arrays that only those kernels use never leave the task's stack.

#include "codegen/schedule/schedule.h"

namespace kroton::codegen {

/// Whether the kernel's first axis is long enough, and its rows short enough, for `schedule_in_one_nest`.
bool fits_one_nest(const Kernel& kernel, const Target& target, const Estimator& estimate);

/// The kernels must have the same first axis, and each must read only its own row of what the other kernels write.
/// `locals` are the arrays that nothing outside the region uses.
void schedule_in_one_nest(std::vector<Kernel> kernels, std::span<const BufferId> locals,
                          const ScheduleContext& context);

}  // namespace kroton::codegen
