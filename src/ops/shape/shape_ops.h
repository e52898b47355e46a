#pragma once

// Shape checks and other helpers around the ops on extents, for Kroton's own use.

#include <kroton/graph.h>
#include <kroton/shaping.h>

#include <optional>

#include "ops/core/failure.h"

namespace kroton {

/// If the node is `shape(x, axis)`, the axis.
std::optional<int> measured_axis(const Apply& node);

/// `specify_shape` with a chosen kind of error and message. The message has a "{}" for the extent that was found, and
/// then a "{}" for the extent that was expected.
Variable expect_shape(const Variable& x, const Extents& extents, Failure::Kind kind, std::string_view message);

/// Checks one axis in the same way.
Variable expect_extent(const Variable& x, int axis, const Variable& extent, std::string_view message,
                       Failure::Kind kind = Failure::Kind::Shape);

/// Checks only the first axis, in the same way. A mismatch is a ShapeError.
Variable expect_rows(const Variable& x, const Variable& count, std::string_view message);

/// A scalar bool that chooses between two ways to the same result. Each variant fixes it, as `ShapeContext::prefer`
/// does, so an `ifelse` on it costs nothing. It may differ from `condition` if shapes alone do not decide that.
Variable preferred(const Variable& condition);

/// `arange`, for which a negative count is a ValueError. The message has a "{}" for 0, and one for the count.
Variable checked_arange(const Variable& count, std::string_view message);
/// `x`, with a ValueError if the axis is empty. The message has a "{}" for 0, and one for 1.
Variable expect_elements(const Variable& x, int axis, std::string_view message);

Variable swap_first_axes(const Variable& x);

/// A derivative of which every element is absent: see `Derivative`.
Variable absent_like(const Variable& x);

/// 0, 1, ... along one axis of `x`, in a shape that broadcasts to that of `x`.
Variable positions_along(const Variable& x, int axis);

/// If `x` is the result of a shape check on this axis, the extent that the check expects. Otherwise undefined.
Variable expected_extent(const Variable& x, int axis);

}  // namespace kroton
