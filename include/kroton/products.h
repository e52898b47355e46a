#pragma once

// Sums of products, with NumPy's meanings.

#include <kroton/variable.h>

#include <string_view>
#include <vector>

namespace kroton {

/// Sums over the last axis of `a` and the second-to-last axis of `b`, or the only axis of `b` if `b` is a vector. If
/// either operand is a scalar, this is plain multiplication.
Variable dot(const Operand& a, const Operand& b);
/// Matrix products over the last two axes; the axes before them broadcast.
Variable matmul(const Operand& a, const Operand& b);
/// `matmul(where(mask, a, 0), b)` for floats, except that a term that the mask hides adds exactly 0 to the result and
/// to its derivatives, even if its factor from `b` is an infinity or a NaN. The mask holds bools, and broadcasts to the
/// shape of `a`.
Variable masked_matmul(const Operand& a, const Operand& mask, const Operand& b);
/// Every element of `a` times every element of `b`, as a matrix.
Variable outer(const Operand& a, const Operand& b);

/// Sums over `a_axes` of `a`, paired with `b_axes` of `b`.
Variable tensordot(const Operand& a, const Operand& b, const std::vector<int>& a_axes, const std::vector<int>& b_axes);
/// Sums over the last `count` axes of `a` and the first `count` of `b`.
Variable tensordot(const Operand& a, const Operand& b, int count = 2);

/// Einstein summation: `einsum("bij,bjk->bik", {a, b})`. `spec` may contain "...", may repeat a letter, and may leave
/// the result implicit.
Variable einsum(std::string_view spec, const Variables& operands, Location where = Location::current());

}  // namespace kroton
