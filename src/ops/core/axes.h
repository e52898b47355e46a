#pragma once

// Checking the axes and extents that users pass.

#include <kroton/axes.h>
#include <kroton/shaping.h>

#include <span>
#include <vector>

namespace kroton {

/// Checks an axis against `rank`, and returns it counted from the front. An axis out of range is a ShapeError that
/// names `x`.
int checked_axis(int axis, int rank, const Variable& x);
inline int checked_axis(int axis, const Variable& x) { return checked_axis(axis, x.ndim(), x); }

/// Checks several axes, and keeps their order. A repeated axis is a ShapeError.
std::vector<int> checked_axes(const Axes& axes, const Variable& x);

/// 0, 1, ..., rank - 1
std::vector<int> all_axes(int rank);
/// The axes below `rank` that are not among `axes`.
std::vector<int> other_axes(std::span<const int> axes, int rank);

/// Casts to int64. A uint64 that is too large becomes the largest int64.
Variable saturated_int64(const Variable& integers);
/// `saturated_int64` of an integer scalar. Any other variable is a TypeError.
Variable as_extent(const Variable& value);

/// Casts to int64, for values that become results and are not merely bounds. A value that does not fit is a ValueError.
Variable exact_int64(const Variable& integers);

/// A node's inputs: `first`, then the extents.
std::vector<Variable> with_extents(const Variable& first, const Extents& extents);

}  // namespace kroton
