#pragma once

#include <kroton/variable.h>

#include <string>

namespace kroton {

/// The value of `x`. A call that uses it throws a ValueError with `message` unless every element of `condition` holds.
[[nodiscard]] Variable assert_that(const Operand& x, const Operand& condition, std::string message);

}  // namespace kroton
