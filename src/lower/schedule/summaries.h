#pragma once

// What `debugprint` and the profile say of each kernel.

#include "lower/ir/staged_variant.h"

namespace kroton {

/// "?" unless it is a constant.
std::string extent_text(Scalar extent);
/// For one kernel's stage, or for the stages of a region that is one nest.
KernelSummary summarize(std::span<const Stage> kernels);
/// What runs the program's steps, as a prefix to a title. It is empty for the host.
std::string_view placement_of(const codegen::Program& program);

}  // namespace kroton
