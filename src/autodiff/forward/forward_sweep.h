#pragma once

// Forward mode: each node's tangents are built from those of its inputs, from the leaves up.
//
// The tangent of a branch is a branch on the same condition. The tangent of a loop is a copy of the loop that carries a
// tangent beside each state, so it records nothing about its steps. Like any graph, a tangent runs only where it is
// needed.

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

  /// Returns a tangent for each root. A tangent that is wholly absent is undefined.
  std::vector<Derivative> run();

 private:
  /// Whether the variable's tangent is likely to be masked even if the tangents of its sources are not.
  bool begins_mask(const Variable& variable) const;

  /// Undefined if the tangent is wholly absent.
  Derivative tangent_of(const Variable& variable) const;
  std::vector<Derivative> push_forward(const Apply& node);
  std::vector<Derivative> push_forward(const Apply& node, const Branch& branch) const;
  std::vector<Derivative> push_forward(const Apply& node, const Loop& loop) const;
  Derivative add_state(const Variable& state);

  const TangentFlow& flow_;
  const StableForms& forms_;
  VariableMap<Derivative> seeds_;
  /// A state's tangent is built before the tangent of its next value, so its masking must be predicted.
  VariableSet likely_masked_;
  VariableSet truncated_states_;
  VariableMap<Derivative> tangents_;
  /// Maps each state to the new state that carries its tangent.
  VariableMap<Derivative> carriers_;
  /// Maps the step of each loop to a state index that the loop does not use yet.
  VariableMap<int> free_indices_;
};

}  // namespace kroton
