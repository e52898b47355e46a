#pragma once

// Inputs and constants, and the rules by which a literal takes a dtype.

#include <kroton/graph.h>

#include <optional>

namespace kroton {

/// Whether the variable is a literal: a plain C++ number, which adapts to the dtype of the tensor it is combined with.
bool is_literal(const Variable& variable);

/// The constant that a literal becomes once it has taken a dtype.
Variable converted_literal(const Tensor& value);

/// The value of a literal or a converted literal, and null for any other variable. Givens cannot replace such a
/// constant, so code that builds a graph may rely on its value.
const Tensor* irreplaceable_value(const Variable& variable);

/// Whether the variable is a leaf that a call must supply.
bool is_input(const Variable& variable);

/// Converts a rank-0 number to `dtype` by the rules for literals. An integer that does not fit is a ValueError. Returns
/// nothing for a float if `dtype` is not a float.
std::optional<Tensor> convert_literal(const Tensor& number, DType dtype);

/// Checks that `value` can replace `target`, and returns it. A literal is converted to the target's dtype. Otherwise a
/// different dtype or rank is a TypeError. `role` begins the error message, as in "the update of".
Variable conform(const Variable& value, const Variable& target, std::string_view role);

}  // namespace kroton
