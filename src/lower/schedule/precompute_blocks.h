#pragma once

#include <vector>

#include "lower/ir/stages.h"

namespace kroton {

/// Puts the steps that compute steady arrays, given kernel by kernel, before the program's own. Those that share an
/// array form one block, which runs only when a shared variable that it reads has changed. What the rest of the
/// program reads of them gets memory that the caller keeps.
void add_precompute_blocks(StagedVariant& variant, std::vector<std::vector<codegen::Step>> kernels);

}  // namespace kroton
