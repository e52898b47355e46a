#pragma once

#include <kroton/graph.h>
#include <kroton/shaping.h>

#include <optional>

#include "ops/core/failure.h"

namespace kroton {

/// If the node is `shape(x, axis)`, the axis.
std::optional<int> measured_axis(const Apply& node);

/// `specify_shape`, with another kind of error and its own message, which gets the extent found and the one expected.
Variable expect_shape(const Variable& x, const Extents& extents, Failure::Kind kind, std::string_view message);

/// The same for the first axis alone, and a ShapeError.
Variable expect_rows(const Variable& x, const Variable& count, std::string_view message);

/// A derivative of which every element is absent: see `Derivative`.
Variable absent_like(const Variable& x);

/// 0, 1, ... along one axis of `x`, in a shape that broadcasts to that of `x`.
Variable positions_along(const Variable& x, int axis);

/// What the variable's own node checks this extent against; undefined if it does not.
Variable expected_extent(const Variable& x, int axis);

}  // namespace kroton
