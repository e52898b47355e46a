#pragma once

// A user's rule is C++, so replacing a variable in a graph cannot reach a copy that the rule has captured. A graph in
// which variables were replaced therefore remembers them, and a derivative refuses a rule that reads one.

#include <kroton/variable.h>

#include <span>
#include <vector>

namespace kroton {

/// The results of a replacement. If they depend on a user's rule, they are marked with the variables that were
/// replaced.
std::vector<Variable> mark_replaced(std::vector<Variable> results, std::span<const Variable> replaced);

/// Throws a GradientError if a rule between `wrt` and the roots has captured a variable that was replaced after it.
void check_captures(std::span<const Variable> roots, const Variables& wrt);

}  // namespace kroton
