#pragma once

// A variant as text. docs/ir-stages.md explains how to read it.

#include <string>

#include "lower/ir/staged_variant.h"

namespace kroton {

/// The arrays and the stages; or, once those are scheduled, the program.
std::string to_string(const StagedVariant& variant);
/// One stage of the variant, with its children.
std::string to_string(const Stage& stage, const StagedVariant& variant);

}  // namespace kroton
