#pragma once

// Detects a user's derivative rule that has captured a variable which was later replaced.
// A rule is a C++ closure, so replacing a variable in a graph cannot change the closure's copy of that variable. In a
// graph with such rules, each replacement therefore remembers what it replaced. Taking a derivative is an error if a
// rule reads a replaced variable.

#include <kroton/variable.h>

#include <span>

#include "graph/traversal.h"

namespace kroton {

bool has_user_rules(std::span<const Variable> roots);
/// The same value, with a mark that says that it has taken the place of the `replaced` variables.
Variable mark_replaced(const Variable& replacement, std::span<const Variable> replaced);

/// Throws a GradientError if the rule of an `active` variable has captured a variable that a mark under the roots names
/// as replaced.
void check_captures(std::span<const Variable> roots, const VariableSet& active);

}  // namespace kroton
