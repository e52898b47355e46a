#include "rewrite/pipeline.h"

#include "rewrite/calls.h"
#include "rewrite/loops.h"
#include "rewrite/rewriter.h"
#include "rewrite/rules.h"
#include "rewrite/user_rule.h"

namespace kroton {

std::vector<Variable> apply_users_rules(std::span<const Variable> results, std::span<const RewriteRule> rules,
                                        const RewriteControl& control) {
  std::vector<Rule> list;
  for (const RewriteRule& rule : rules) list.push_back(rule.impl().rule);
  const RuleSet set(std::move(list));
  return rewrite_with_subgraphs(results,
                                [&](std::span<const Variable> graph) { return Rewriter(set, control, {})(graph); });
}

std::vector<Variable> stabilize(std::span<const Variable> results, const RewriteControl& control) {
  return rewrite_with_subgraphs(results, [&](std::span<const Variable> graph) {
    return merge_loops(Rewriter(stabilizing_rules(), control, {.unwraps = true})(graph), control);
  });
}

std::vector<Variable> optimize(std::span<const Variable> results, const RewriteControl& control) {
  return rewrite_with_subgraphs(results, [&](std::span<const Variable> graph) {
    return precompute_rows(Rewriter(algebraic_rules(), control, {.folds_constants = true})(graph), control);
  });
}

std::vector<std::string> graph_rewrite_names() {
  std::vector<std::string> names{std::string(Rewriter::merging), std::string(Rewriter::constant_folding),
                                 std::string(loop_merging), std::string(row_precomputation)};
  for (const RuleSet* set : rule_tables()) {
    for (const Rule& rule : set->rules()) names.push_back(rule.name);
  }
  return names;
}

}  // namespace kroton
