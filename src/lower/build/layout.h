#pragma once

// Chooses the order of a new array's axes in memory. Following the order of an operand keeps a network channels-last
// from one convolution to the next.

#include <span>
#include <vector>

#include "lower/ir/staged_variant.h"

namespace kroton {

/// The order, outermost first, in which to store `axes` of an array whose elements are `element`. It is the order of
/// the first array that leads the layout and that `element` reads along all of `axes`. The result is empty if there is
/// no such array.
std::vector<int> followed_order(Scalar element, codegen::AxisSet axes, std::span<const ArrayInfo> arrays);

}  // namespace kroton
