#pragma once

// Checking and seeing values inside a compiled graph.

#include <kroton/variable.h>

#include <string>

namespace kroton {

/// The value of `x`. A call that uses it throws a ValueError with `message` unless every element of `condition` holds.
[[nodiscard]] Variable assert_that(const Operand& x, const Operand& condition, std::string message);

/// The value of `x`. A call that uses it sends "label: value" to `config().print`.
[[nodiscard]] Variable print(const Operand& x, std::string label);

}  // namespace kroton
