#pragma once

// Sums of products, with NumPy's meanings.

#include <kroton/variable.h>

#include <string_view>
#include <vector>

namespace kroton {

/// Sums over the last axis of `a` and the last but one of `b` (its only one, for a vector). A scalar multiplies.
Variable dot(const Operand& a, const Operand& b);
/// Matrix products over the last two axes; the axes before them broadcast.
Variable matmul(const Operand& a, const Operand& b);
/// `matmul(where(mask, a, 0), b)` for floats, but a term that the mask hides adds exactly 0 to the result and to its
/// derivatives, even beside an infinity or a NaN in `b`. The mask is of bools, and broadcasts to the shape of `a`.
Variable masked_matmul(const Operand& a, const Operand& mask, const Operand& b);
/// Every element of `a` times every element of `b`, as a matrix.
Variable outer(const Operand& a, const Operand& b);

/// Sums over `a_axes` of `a`, paired with `b_axes` of `b`.
Variable tensordot(const Operand& a, const Operand& b, const std::vector<int>& a_axes, const std::vector<int>& b_axes);
/// Sums over the last `count` axes of `a` and the first `count` of `b`.
Variable tensordot(const Operand& a, const Operand& b, int count = 2);

/// Einstein summation: `einsum("bij,bjk->bik", {a, b})`. It takes "...", a repeated letter and an implicit result.
Variable einsum(std::string_view spec, const Variables& operands, Location where = Location::current());

}  // namespace kroton
