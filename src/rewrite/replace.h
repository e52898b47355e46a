#pragma once

#include <kroton/transform.h>

#include "graph/traversal.h"

namespace kroton {

/// `cuts`, and with them the user's checked replacements. Each of those is read in the original graph: cut, but
/// untouched by the others. `role` is the user's word for one: "given".
VariableMap<Variable> with_replacements(const VariableMap<Variable>& cuts, const Replacements& pairs,
                                        std::string_view role);

}  // namespace kroton
