#pragma once

// The extra program steps with which a profiled program measures itself.

#include "lower/ir/staged_variant.h"

namespace kroton {

/// Surrounds the program's steps with meters. The meters add up the cycles that those steps take, and the flops and
/// bytes of `stages`. Inside a fork, `parts` is the number of parts that each do this much work.
Meters add_meters(StagedVariant& variant, std::span<const Stage> stages, Scalar parts = {});

}  // namespace kroton
