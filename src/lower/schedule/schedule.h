#pragma once

// The last two passes, which make the program.

#include "lower/ir/staged_variant.h"

namespace kroton {

/// Turns the stages into the program's steps.
void schedule_stages(StagedVariant& variant);

/// Gives each buffer of the program its place: in the arena, on the stack, or in dynamic memory, which the program
/// allocates as it runs.
void plan_memory(StagedVariant& variant);

}  // namespace kroton
