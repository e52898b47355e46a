// `clone_replace`, which copies a graph with some variables replaced. It is in this folder because it must mark the
// replacements for users' derivative rules: see rules/captures.h.

#include <kroton/transform.h>

#include "autodiff/rules/captures.h"
#include "graph/site.h"
#include "graph/substitution.h"
#include "rewrite/gradient_marks.h"
#include "rewrite/replace.h"

namespace kroton {

std::vector<Variable> clone_replace(const Variables& outputs, const Replacements& replacements, Location where) {
  const Site site(where, "clone_replace");
  VariableMap<Variable> checked = with_replacements({}, replacements, "replacement");
  check_replaceable(outputs, checked);
  if (has_user_rules(outputs)) {
    for (auto& [variable, replacement] : checked) replacement = mark_replaced(replacement, {&variable, 1});
  }
  return Substitution(std::move(checked))(outputs);
}

}  // namespace kroton
