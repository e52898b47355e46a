#pragma once

// Recognising the positions that `nonzero` gives.

#include <kroton/graph.h>

#include <span>

namespace kroton {

/// If these are all the results of one `nonzero`, in order, the mask that they come from. Otherwise it is undefined.
Variable mask_behind(std::span<const Variable> positions);

}  // namespace kroton
