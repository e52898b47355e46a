#pragma once

// Checking and seeing values inside a compiled graph.

#include <kroton/variable.h>

#include <string>

namespace kroton {

/// The value of `x`. A call that uses the result throws a ValueError with `message` unless every element of `condition`
/// is true.
[[nodiscard]] Variable assert_that(const Operand& x, const Operand& condition, std::string message);

/// The value of `x`. A call that uses the result sends "label: value" to `config().print`.
[[nodiscard]] Variable print(const Operand& x, std::string label);

}  // namespace kroton
