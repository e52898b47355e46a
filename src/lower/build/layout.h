#pragma once

// Chooses the order of a new array's axes in memory. Following the order of an operand keeps a network channels-last
// from one convolution to the next.

#include <span>
#include <vector>

#include "lower/ir/staged_variant.h"
#include "ops/core/lowering.h"

namespace kroton {

/// The order, outermost first, in which to store `axes` of an array whose elements are `element`. It is the order of
/// the first array that leads the layout and that `element` reads along all of `axes`. Failing that, it is the order of
/// one that has some of the axes out of their usual order, with the missing axes just outside its innermost. The
/// gradient of pooling so keeps its channels last, after the window's axes. The result is empty if there is no such
/// array.
std::vector<int> followed_order(Scalar element, codegen::AxisSet axes, std::span<const ArrayInfo> arrays);

/// The same for all the axes of an array that is assembled from these pieces. The first piece that extends along every
/// axis, and that reads an array which leads the layout, decides. Axes of extent 1 keep their places.
std::optional<std::vector<int>> followed_order(const Scalars& shape, std::span<const Lowering::Piece> pieces,
                                               std::span<const ArrayInfo> arrays);

Scalars permuted(const Scalars& items, std::span<const int> order);

/// The piece with the axes of its domain in the order in which its position uses them. Its kernel then goes through
/// memory in order, and has the same domain as the kernel that computes its values in that layout.
Lowering::Piece in_order_of_position(Lowering::Piece piece);

}  // namespace kroton
