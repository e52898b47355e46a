#pragma once

#include <span>

#include "lower/ir/stages.h"

namespace kroton {

/// Surrounds the program's steps with steps that add up their time, and the work of `stages`.
Meters add_meters(StagedVariant& variant, std::span<const Stage> stages, Scalar parts = {});

}  // namespace kroton
