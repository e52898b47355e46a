#pragma once

// Forward mode: each node's tangents are built from those of its inputs, from the leaves up.
//
// The tangent of a branch is a branch on the same condition. The tangent of a loop is a copy that carries a tangent
// beside each state, so it keeps nothing of its steps. Like any graph, a tangent runs only where it is needed.

#include <span>
#include <vector>

#include "autodiff/differentiation.h"
#include "autodiff/forward/tangent_flow.h"
#include "autodiff/stable_forms.h"

namespace kroton {

class Branch;
class Loop;

class ForwardSweep {
 public:
  ForwardSweep(const TangentFlow& flow, const StableForms& forms, std::span<const Seed> seeds);

  /// A tangent for each root; undefined if it is absent.
  std::vector<Derivative> run();

 private:
  /// Whether the variable's tangent is likely to be masked even if its sources' are not.
  bool begins_mask(const Variable& variable) const;

  /// Undefined if it is absent.
  Derivative tangent_of(const Variable& variable) const;
  std::vector<Derivative> push_forward(const Apply& node);
  std::vector<Derivative> push_forward(const Apply& node, const Branch& branch) const;
  std::vector<Derivative> push_forward(const Apply& node, const Loop& loop) const;
  Derivative add_state(const Variable& state);

  const TangentFlow& flow_;
  const StableForms& forms_;
  VariableMap<Derivative> seeds_;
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
