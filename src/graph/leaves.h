#pragma once

// Inputs and constants.

#include <kroton/graph.h>

#include <optional>

namespace kroton {

/// Whether the variable is a plain C++ number, whose dtype gives way to that of the tensor beside it.
bool is_literal(const Variable& variable);

/// What a literal becomes once it has taken a dtype.
Variable converted_literal(const Tensor& value);

/// The value of a literal, converted or not; otherwise null. No given can replace such a constant, so the graph built
/// on it may depend on its value.
const Tensor* irreplaceable_value(const Variable& variable);

/// Whether the variable is a leaf that a call must supply.
bool is_input(const Variable& variable);

/// A rank-0 number as `dtype`, as a literal converts: an integer that does not fit is a ValueError.
/// Nothing if it would have to lose its kind, as a float does that becomes an integer.
std::optional<Tensor> convert_literal(const Tensor& number, DType dtype);

/// `value` as a stand-in for `target`: a literal takes the dtype, and any other dtype or rank is a TypeError.
/// `role` says what the value is to the target: "the update of".
Variable conform(const Variable& value, const Variable& target, std::string_view role);

}  // namespace kroton
