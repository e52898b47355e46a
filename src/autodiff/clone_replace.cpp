#include <kroton/transform.h>

#include "autodiff/captures.h"
#include "graph/site.h"
#include "graph/substitution.h"
#include "rewrite/gradient_marks.h"
#include "rewrite/replace.h"

namespace kroton {

std::vector<Variable> clone_replace(const Variables& outputs, const Replacements& replacements, Location where) {
  const Site site(where, "clone_replace");
  VariableMap<Variable> checked = with_replacements({}, replacements, "replacement");
  check_replaceable(outputs, checked);
  Variables replaced;
  for (const auto& [variable, replacement] : replacements) replaced.push_back(variable);
  return mark_replaced(Substitution(std::move(checked))(outputs), replaced);
}

}  // namespace kroton
