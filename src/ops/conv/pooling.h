#pragma once

// What analyses need to know of `windows` and `overlap_add`, the two primitives behind pooling.

#include <kroton/graph.h>

#include "ops/core/reference_helpers.h"

namespace kroton {

bool is_windows(const Apply& node);
bool is_overlap_add(const Apply& node);

/// For a node of either op, where each element of the windows lies in the images.
Offsets offsets_of_windows(const Apply& node, const Shape& images, const Shape& windows);

}  // namespace kroton
