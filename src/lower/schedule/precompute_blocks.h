#pragma once

// The precompute blocks, which come at the start of a program and compute its cached arrays.

#include <vector>

#include "lower/ir/staged_variant.h"

namespace kroton {

/// Puts the program steps that compute cached arrays before the program's own steps. `kernels` has the steps of each
/// such kernel. Kernels that use the same array form one block, which runs only when a shared variable that the block
/// reads has changed. The arrays that the rest of the program reads get memory that the caller keeps between calls.
void add_precompute_blocks(StagedVariant& variant, std::vector<std::vector<codegen::Step>> kernels);

}  // namespace kroton
