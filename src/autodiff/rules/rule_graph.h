#pragma once

// Analyses the graph that a user's derivative rule has built. It tells whether the rule is linear, and rebuilds the
// graph to respect absent elements (see ops/core/derivative.h), which the rule itself knows nothing about.

#include <vector>

#include "graph/traversal.h"
#include "ops/core/primitive.h"

namespace kroton {

class RuleGraph {
 public:
  /// The rule for `node` returned `results` when it was called with `derivatives`. Some results may be undefined.
  RuleGraph(Variables results, const Apply& node, const Variables& derivatives);

  /// Whether the results are sure to be linear in the derivatives.
  bool is_linear() const;
  /// Rebuilds the results. `known` holds the masked form of each float derivative. An element of a result is absent if
  /// all the elements that it depends on are absent, unless the rule turns them into a number other than 0.
  std::vector<Derivative> with_masks(VariableMap<Derivative> known) const;

 private:
  /// Whether the input's value depends on the derivatives' values.
  bool varies(const Apply& node, int input) const;
  bool varies(const Apply& node) const;
  bool is_linear(const Apply& node) const;
  /// Rebuilds the node's results from the new form of each input.
  std::vector<Derivative> rebuilt(const Apply& node, std::vector<Derivative> operands) const;

  Variables results_;
  Variables derivatives_;
  /// The derivatives, and the variables that depend on them.
  VariableSet varying_;
  /// The nodes between the rule's arguments and its results. Each node comes after its inputs.
  std::vector<const Apply*> nodes_;
};

}  // namespace kroton
