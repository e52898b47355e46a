#pragma once

// What `debugprint` and the profile say of each kernel.

#include "lower/ir/staged_variant.h"

namespace kroton {

/// The extent's value if it is a constant, and otherwise "?".
std::string extent_text(Scalar extent);
/// `kernels` is one kernel's stage, or the stages of a tiling region that becomes one nest.
KernelSummary summarize(std::span<const Stage> kernels);
/// Such as "cholesky [100, 4, 4]".
std::string title_of(const Procedure& procedure);
/// A prefix for a kernel's title that says what runs the program's steps, such as "GPU: ". It is empty for the host.
std::string_view placement_of(const codegen::Program& program);

}  // namespace kroton
