#pragma once

#include <span>
#include <vector>

#include "lower/ir/staged_variant.h"

namespace kroton {

/// The order, outermost first, in which to store `axes` of an array with this element: that of an array which it reads
/// along all of them and which leads the layout. Empty if there is none.
std::vector<int> followed_order(Scalar element, codegen::AxisSet axes, std::span<const ArrayInfo> arrays);

}  // namespace kroton
