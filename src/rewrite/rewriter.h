#pragma once

// The engine that applies a set of rules to a graph. It also merges equal nodes and folds constants.

#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "graph/substitution.h"
#include "rewrite/rule.h"

namespace kroton {

/// One pass over a graph, from the leaves up. It merges equal nodes, and at each node it tries the rules until none
/// applies.
class Rewriter {
 public:
  struct Options {
    /// Removes what only derivatives and printing need: it drops the marks on gradients, and replaces composite ops
    /// with their formulas.
    bool unwraps = false;
    bool folds_constants = false;
  };

  /// The names of the two rewrites that are not rules.
  static constexpr std::string_view merging = "merging";
  static constexpr std::string_view constant_folding = "constant folding";

  Rewriter(const RuleSet& rules, const RewriteControl& control, Options options);

  std::vector<Variable> operator()(std::span<const Variable> roots) { return substitution_(roots); }

 private:
  Variable finish(const Variable& variable);
  Variable replacement_for(const Variable& variable) const;
  void check_leaves(const Rule& rule, const Variable& replacement) const;

  const RuleSet& rules_;
  const RewriteControl& control_;
  Options options_;
  Substitution substitution_;
  /// For each structure: what the first variable with that structure was rewritten to, and then that first variable.
  /// Holding the variable keeps the addresses in the key from being reused.
  std::unordered_map<std::string, std::pair<Variable, Variable>> by_structure_;
  /// How many replacements are being rewritten, one inside another.
  int depth_ = 0;
};

}  // namespace kroton
