#pragma once

#include "case.h"
#include "routes.h"

namespace kroton::cases {

/// Builds, compiles and calls a case's function. Throws if the outcome is not the one that the case expects.
void run_case(const Case& test, const RunOptions& options);

}  // namespace kroton::cases
