#pragma once

#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "graph/substitution.h"
#include "rewrite/rule.h"

namespace kroton {

/// One pass over a graph from the leaves up. Equal nodes are merged, and at each node the rules are tried until none
/// applies.
class Rewriter {
 public:
  struct Options {
    /// Takes out what only derivatives and printing need: marks on gradients, and the names of composite ops.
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
  /// What became of the first variable with each structure, and that variable, which keeps the key's addresses alive.
  std::unordered_map<std::string, std::pair<Variable, Variable>> by_structure_;
  /// How many replacements are being rewritten, one inside another.
  int depth_ = 0;
};

}  // namespace kroton
