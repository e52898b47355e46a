#pragma once

// Tells an op which scans it is being built in. Random draws, prints and collectives must run at every step, even if
// their operands do not change.

#include <kroton/variable.h>

#include <span>

namespace kroton {

/// The steps of the scans whose bodies this thread is building, outermost first.
std::span<const Variable> steps_under_construction();

}  // namespace kroton
