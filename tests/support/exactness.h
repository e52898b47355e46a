#pragma once

// Comparing floats without a tolerance.

#include <kroton/function.h>

#include <span>
#include <string>

namespace kroton::testing {

/// Where two tensors differ, in words; empty if they do not. NaN matches NaN, and 0 matches -0.
std::string difference(const Tensor& found, const Tensor& expected);

/// Whether no op on the way to `result` rounds for these arguments, whatever the order of its additions.
/// Any two correct evaluations of such a result are equal. In `rint(f(x))`, f is trusted to stay clear of halves.
bool is_exact(const Variable& result, const List<In>& inputs, std::span<const Tensor> arguments);

}  // namespace kroton::testing
