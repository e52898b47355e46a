#pragma once

// Replaces variables in a graph. Graphs are immutable, so this copies the nodes that depend on a replaced variable.

#include <functional>

#include "graph/traversal.h"

namespace kroton {

/// Copies graphs with some variables replaced. A node whose inputs have not changed is reused and not copied. Each node
/// is visited only once in the life of the object.
class Substitution {
 public:
  /// Called for each variable once its inputs are final, and returns the variable to use in its place. It may call the
  /// substitution itself.
  using Finish = std::function<Variable(const Variable&)>;

  /// A replacement is used as it is, and is not searched for further variables to replace. The target of a detour is
  /// searched. A detour from a variable to itself keeps that variable unchanged.
  explicit Substitution(VariableMap<Variable> replacements, Finish finish = {}, Detour detour = {})
      : results_(std::move(replacements)), finish_(std::move(finish)), detour_(std::move(detour)) {}

  Variable operator()(const Variable& root);
  std::vector<Variable> operator()(std::span<const Variable> roots);

  bool has_met(const Variable& variable) const { return results_.contains(variable); }
  /// Makes later walks leave the variable as it is.
  void keep(const Variable& variable) { results_.emplace(variable, variable); }

 private:
  void rebuild(const Apply& node);

  VariableMap<Variable> results_;
  Finish finish_;
  Detour detour_;
};

}  // namespace kroton
