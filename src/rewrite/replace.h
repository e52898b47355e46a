#pragma once

// Checks the replacements that a user gives for variables of a graph, such as a function's givens.

#include <kroton/transform.h>

#include "graph/traversal.h"

namespace kroton {

/// Returns `cuts` together with the user's checked replacements. Each replacement is read in the original graph: the
/// cuts apply inside it, but the other replacements do not. `role` is the user's word for a replacement, such as
/// "given".
VariableMap<Variable> with_replacements(const VariableMap<Variable>& cuts, const Replacements& pairs,
                                        std::string_view role);

}  // namespace kroton
