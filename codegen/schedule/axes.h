#pragma once

// Reshapes a kernel's domain before it is scheduled, by reordering, merging and dropping axes.

#include "codegen/schedule/schedule.h"

namespace kroton::codegen {

/// Fixes the index along an axis at 0, and removes the axis.
void remove_axis(Kernel& kernel, int removed);

/// Makes a reduction of a constant number of terms into a map, by writing out its terms.
void unroll_terms(Kernel& reduction);

/// Drops axes of extent 1, and joins neighbouring axes that every access runs through as one.
void simplify_axes(Kernel& kernel);

/// Flattens the axes into the last of them, which then runs through the points of them all. The other axes get an
/// extent of 1. Returns that last axis.
int flatten_axes(Kernel& kernel, AxisSet axes);

/// Reorders a reduction's axes to match the memory order of the array that it reads, outermost first.
void follow_memory_order(Kernel& reduction, const Estimator& estimate);

/// Treats `number` as the row-major number of a point along `axes`, and fills in the point's positions along those
/// axes.
std::vector<Scalar> locate(const Kernel& kernel, AxisSet axes, Scalar number, std::vector<Scalar> positions = {});

/// How far advancing by 1 along the axis moves the offset, if that is a constant.
std::optional<std::int64_t> constant_stride(Scalar offset, int axis);

/// Whether that is so little that a vector can be loaded with a few whole loads and shuffles.
bool is_near(Scalar offset, int axis);

/// Whether advancing by 1 along the axis moves the offset by at most one element.
bool is_contiguous(Scalar offset, int axis);

}  // namespace kroton::codegen
