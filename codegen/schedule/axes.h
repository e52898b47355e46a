#pragma once

// Choosing a kernel's axes: their order, and which of them are really one.

#include "codegen/schedule/schedule.h"

namespace kroton::codegen {

/// Drops axes of extent 1, and joins neighbouring axes that every access runs through as one.
void simplify_axes(Kernel& kernel);

/// Makes the last of some axes run through the points of them all, and leaves the others an extent of 1. Returns that
/// last axis.
int flatten_axes(Kernel& kernel, AxisSet axes);

/// Reorders a reduction's axes to those of the array that it reads, outermost first.
void follow_memory_order(Kernel& reduction, const Estimator& estimate);

/// Whether a step along the axis moves the offset by one element at most.
bool is_contiguous(Scalar offset, int axis);

}  // namespace kroton::codegen
