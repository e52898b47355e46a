#pragma once

// Tells when a stage may store into memory that it also reads.

#include <functional>

#include "lower/ir/staged_variant.h"

namespace kroton {

/// Whether the store takes each element from the same offset of another buffer.
bool is_plain_copy(const Kernel& kernel, const codegen::Store& store);

/// Whether it is such a copy, and both buffers have come to share their memory.
bool is_copy_onto_itself(StagedVariant& variant, const Kernel& kernel, const codegen::Store& store);

/// Whether the stage reads the overwritten arrays only at the element that the store is about to write.
bool reads_before_writing(const StagedVariant& variant, const Stage& stage, const codegen::Store& store,
                          const std::function<bool(BufferId)>& is_overwritten);

}  // namespace kroton
