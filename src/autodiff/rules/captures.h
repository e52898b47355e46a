#pragma once

// A user's rule is C++, so replacing a variable in a graph cannot reach a copy that the rule has captured. In a graph
// with such rules a replacement therefore remembers what it replaced, and a derivative refuses a rule that reads that.

#include <kroton/variable.h>

#include <span>

#include "graph/traversal.h"

namespace kroton {

bool has_user_rules(std::span<const Variable> roots);
/// The same value, marked as what took the place of the `replaced` variables.
Variable mark_replaced(const Variable& replacement, std::span<const Variable> replaced);

/// Throws a GradientError if the rule of an `active` variable has captured one that was replaced on the way to the
/// roots.
void check_captures(std::span<const Variable> roots, const VariableSet& active);

}  // namespace kroton
