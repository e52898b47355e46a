#pragma once

// The passes that make a GPU's program take fewer launches. Even in a CUDA graph, a launch takes as long as dozens of
// barriers within a block.

#include "codegen/schedule/schedule.h"

namespace kroton::codegen::gpu {

/// Makes one launch of each `Fork`, with a block for each part.
void launch_forks(Program& program);

/// Merges launches that are independent of each other, and sequences of tiny launches. It also drops the commands that
/// no step gives.
void merge_launches(const ScheduleContext& context);

}  // namespace kroton::codegen::gpu
