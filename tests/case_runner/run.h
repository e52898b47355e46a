#pragma once

#include <kroton/config.h>

#include "case.h"

namespace kroton::cases {

struct RunOptions {
  Mode mode = Mode::FastRun;
  /// Declare every extent of every input free.
  bool free_extents = false;
};

/// Builds, compiles and calls a case's function. Throws if the outcome is not the one that the case expects.
void run_case(const Case& test, RunOptions options);

}  // namespace kroton::cases
