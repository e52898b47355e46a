#include "rewrite/replace.h"

#include <kroton/shaping.h>

#include "graph/diagnostics.h"
#include "graph/leaves.h"
#include "graph/site.h"
#include "graph/substitution.h"
#include "rewrite/gradient_marks.h"

namespace kroton {

VariableMap<Variable> with_replacements(const VariableMap<Variable>& cuts, const Replacements& pairs,
                                        std::string_view role) {
  Substitution cut(cuts);
  VariableMap<Variable> replacements = cuts;
  std::vector<Variable> values;
  for (const auto& [target, value] : pairs) {
    if (irreplaceable_value(target) != nullptr)
      reject<TypeError>("the literal {} cannot have a {}; make it a constant()", target, role);
    if (cuts.contains(target)) reject<GraphError>("{} is an input, and cannot also have a {}", target, role);
    const Variable conforming = conform(value, target, fmt::format("the {} for", role));
    values.push_back(conforming);
    // Nodes that were built on the target may rely on the extents in the target's type.
    const bool keeps_promises = conforming.type() == target.type();
    const Variable replacement = keeps_promises ? cut(conforming) : specify_shape(cut(conforming), target.type().shape);
    if (!replacements.emplace(target, replacement).second) reject<GraphError>("{} has two {}s", target, role);
  }
  check_replaceable(values, cuts);
  return replacements;
}

}  // namespace kroton
