#pragma once

// The start of a program that has cached arrays.

#include <vector>

#include "lower/ir/staged_variant.h"

namespace kroton {

/// Puts the steps that compute cached arrays, given kernel by kernel, before the program's own. Kernels that use a
/// common array form one block, which runs only when a shared variable that it reads has changed. The arrays that the
/// rest of the program reads get memory that the caller keeps between calls.
void add_precompute_blocks(StagedVariant& variant, std::vector<std::vector<codegen::Step>> kernels);

}  // namespace kroton
