#pragma once

#include <kroton/variable.h>

#include <span>

namespace kroton {

/// The steps of the scans whose bodies this thread is building, outermost first.
std::span<const Variable> steps_under_construction();

}  // namespace kroton
