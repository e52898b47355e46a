#pragma once

// What the graph that a user's rule builds shows about the rule.

#include <vector>

#include "graph/traversal.h"
#include "ops/core/primitive.h"

namespace kroton {

class RuleGraph {
 public:
  /// The rule for `node` gave `results`, some perhaps undefined, when it was called with `derivatives`.
  RuleGraph(Variables results, const Apply& node, const Variables& derivatives);

  /// Whether the results are sure to be linear in the derivatives.
  bool is_linear() const;
  /// The results, built again from a masked form of each float derivative. An element is absent if all that it depends
  /// on are, unless the rule makes a number other than 0 of them.
  std::vector<Derivative> with_masks(VariableMap<Derivative> known) const;

 private:
  /// Whether the input's value depends on the derivatives' values.
  bool varies(const Apply& node, int input) const;
  bool varies(const Apply& node) const;
  bool is_linear(const Apply& node) const;
  /// The node's results, from the new form of each of its inputs.
  std::vector<Derivative> rebuilt(const Apply& node, std::vector<Derivative> operands) const;

  Variables results_;
  Variables derivatives_;
  /// The derivatives, and what depends on them.
  VariableSet varying_;
  /// The nodes that the rule's results depend on, up to its arguments. Each comes after its inputs.
  std::vector<const Apply*> nodes_;
};

}  // namespace kroton
