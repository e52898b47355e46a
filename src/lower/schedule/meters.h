#pragma once

// The extra steps with which a profiled program measures itself.

#include "lower/ir/staged_variant.h"

namespace kroton {

/// Surrounds the program's steps with steps that add up their cycles, and the work that these stages do in each of
/// `parts` parts.
Meters add_meters(StagedVariant& variant, std::span<const Stage> stages, Scalar parts = {});

}  // namespace kroton
