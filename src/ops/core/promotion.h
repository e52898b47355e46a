#pragma once

// NumPy 2's rules for the dtype in which operands meet.

#include <kroton/variable.h>

#include <span>

namespace kroton {

/// Literals count only by their kind, and only if it is higher than that of every tensor.
DType common_dtype(std::span<const Variable> operands);

/// The smallest float dtype that holds `dtype`.
DType float_for(DType dtype);

/// A float as it is, and anything else as float64: what NumPy's means, norms and factorisations work in.
Variable float_or_float64(const Variable& x);

/// Bools and integers in the 64-bit dtype that their sums and products have.
Variable widened_for_totals(const Variable& x);

/// The operand in `dtype`. A literal becomes a constant of that dtype, and is a ValueError if it does not fit.
Variable promoted(const Variable& operand, DType dtype);

/// Each of them in their common dtype.
std::vector<Variable> promoted(std::vector<Variable> operands);

}  // namespace kroton
