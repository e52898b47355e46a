#include "rewrite/pipeline.h"

#include "rewrite/rewriter.h"
#include "rewrite/rules.h"
#include "rewrite/user_rule.h"

namespace kroton {

std::vector<Variable> apply_users_rules(std::span<const Variable> results, std::span<const RewriteRule> rules,
                                        const RewriteControl& control) {
  std::vector<Rule> list;
  for (const RewriteRule& rule : rules) list.push_back(rule.impl().rule);
  const RuleSet set(std::move(list));
  return Rewriter(set, control, {})(results);
}

std::vector<Variable> stabilize(std::span<const Variable> results, const RewriteControl& control) {
  return Rewriter(stabilizing_rules(), control, {.unwraps = true})(results);
}

std::vector<Variable> optimize(std::span<const Variable> results, const RewriteControl& control) {
  return Rewriter(algebraic_rules(), control, {.folds_constants = true})(results);
}

std::vector<std::string> graph_rewrite_names() {
  std::vector<std::string> names{std::string(Rewriter::merging), std::string(Rewriter::constant_folding)};
  for (const RuleSet* set : rule_tables()) {
    for (const Rule& rule : set->rules()) names.push_back(rule.name);
  }
  return names;
}

}  // namespace kroton
