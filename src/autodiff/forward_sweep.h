#pragma once

// Forward mode: each node's tangents are built from those of its inputs, from the leaves up.
//
// The tangent of a branch is a branch on the same condition. The tangent of a loop is a copy that carries a tangent
// beside each state, so it keeps nothing of its steps. Like any graph, a tangent runs only where it is needed.

#include <span>
#include <vector>

#include "autodiff/differentiation.h"
#include "autodiff/stable_forms.h"

namespace kroton {

class Branch;
class Loop;

class ForwardSweep {
 public:
  ForwardSweep(std::vector<Variable> roots, const StableForms& forms, std::span<const Seed> seeds);

  /// The variables that lie on a way from a seed to a root.
  const VariableSet& active() const { return active_; }
  /// A tangent for each root; undefined if it is absent.
  std::vector<Derivative> run();

 private:
  /// Notes the variables whose tangents each tangent is built from.
  void find_sources();
  void link(const Variable& source, const Variable& user);
  /// The given variables, and those whose tangents are built from theirs.
  VariableSet downstream_of(std::span<const Variable> variables);
  /// Whether the variable's tangent is likely to be masked even if its sources' are not.
  bool begins_mask(const Variable& variable) const;

  /// Undefined if it is absent.
  Derivative tangent_of(const Variable& variable) const;
  std::vector<Derivative> push_forward(const Apply& node);
  std::vector<Derivative> push_forward(const Apply& node, const Branch& branch) const;
  std::vector<Derivative> push_forward(const Apply& node, const Loop& loop) const;
  Derivative add_state(const Variable& state);

  std::vector<Variable> roots_;
  const StableForms& forms_;
  std::vector<Variable> order_;
  VariableMap<Derivative> seeds_;
  VariableMap<std::vector<Variable>> sources_;
  VariableMap<std::vector<Variable>> users_;
  VariableSet active_;
  /// A state's tangent is made before its next value is, so it has to be known beforehand which will be masked.
  VariableSet likely_masked_;
  VariableSet truncated_states_;
  VariableMap<Derivative> tangents_;
  /// The state that carries each state's tangent.
  VariableMap<Derivative> carriers_;
  /// By the step of a loop, an index that none of its states has.
  VariableMap<int> free_indices_;
};

}  // namespace kroton
