#pragma once

// The verifier of the stage IR. It runs after each pass in Debug mode, and under all of Kroton's own tests.

#include "lower/ir/staged_variant.h"

namespace kroton {

/// Throws an InternalError if the variant breaks a rule of its form. The message names the pass that has just run,
/// says which rule is broken, and prints the stage that breaks it.
void verify(StagedVariant& variant, std::string_view after_pass);

}  // namespace kroton
