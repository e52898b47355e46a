#pragma once

#include "graph/traversal.h"

namespace kroton {

/// The prints that fire at each step of a loop, those of its inner loops too. A copy of the body must leave them out.
VariableSet prints_in(const Apply& loop);

}  // namespace kroton
