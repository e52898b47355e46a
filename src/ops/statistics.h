#pragma once

#include <kroton/axes.h>
#include <kroton/graph.h>

namespace kroton {

/// Whether the node gives the number that `softmax` and its kin subtract, to keep their exponentials in range.
bool is_exponent_shift(const Apply& node);

/// `softmax` over any set of axes.
Variable softmax_over(const Variable& x, const Axes& axes);

}  // namespace kroton
