#pragma once

// NumPy 2's rules for the dtype in which operands meet.

#include <kroton/variable.h>

#include <span>

namespace kroton {

/// A literal counts only by its kind (bool, integer or float), and only if that kind is higher than every tensor's.
DType common_dtype(std::span<const Variable> operands);

/// The smallest float dtype that holds `dtype`.
DType float_for(DType dtype);

/// Leaves a float as it is, and casts anything else to float64. NumPy's means, norms and factorisations do the same.
Variable float_or_float64(const Variable& x);

/// Casts bools and integers to the 64-bit dtype that their sums and products have. A float stays as it is.
Variable widened_for_totals(const Variable& x);

/// The operand in `dtype`. A literal becomes a constant of that dtype, and is a ValueError if it does not fit.
Variable promoted(const Variable& operand, DType dtype);

/// Converts each operand to the operands' common dtype.
std::vector<Variable> promoted(std::vector<Variable> operands);

Variable as_float64(const Variable& x);

}  // namespace kroton
