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
    std::vector<const RuleSet*> rules{};
    bool folds_constants = false;
  };

  explicit Rewriter(Options options);

  std::vector<Variable> operator()(std::span<const Variable> roots) { return substitution_(roots); }

 private:
  Variable finish(const Variable& variable);
  Variable replacement_for(const Variable& variable) const;

  Options options_;
  Substitution substitution_;
  /// What became of the first variable with each structure, and that variable, which keeps the key's addresses alive.
  std::unordered_map<std::string, std::pair<Variable, Variable>> by_structure_;
};

}  // namespace kroton
