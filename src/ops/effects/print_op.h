#pragma once

// The op of `print`, which shows a value each time that a call computes it.

#include "graph/traversal.h"

namespace kroton {

/// The prints that run at each step of a loop, including those in its inner loops. A copy of the body must leave them
/// out.
VariableSet prints_in(const Apply& loop);

}  // namespace kroton
