#pragma once

// Finds how the variables of a loop's body change from step to step. The loop's gradient uses this to choose between
// recording a variable and recomputing it.

#include <span>
#include <vector>

#include "graph/traversal.h"

namespace kroton {

class Loop;

class StepVariation {
 public:
  StepVariation(std::span<const Variable> roots, const Variable& step, const Detour& detour);

  /// The variables of the body that the roots depend on, each after its inputs.
  const std::vector<Variable>& variables() const { return variables_; }
  /// If false, the variable can be recomputed from the sequences and shapes alone.
  bool depends_on_states(const Variable& variable) const { return facts_of(variable).on_states; }
  bool may_change_shape(const Variable& variable) const { return facts_of(variable).in_shape; }

 private:
  /// Whether a variable varies in value, varies in shape, and depends on the states.
  struct Facts {
    bool in_value = false;
    bool in_shape = false;
    bool on_states = false;
  };

  Facts facts_of(const Variable& variable) const;
  Facts deduce(const Variable& variable) const;
  bool result_may_change_shape(const Apply& node, const Loop& loop, int result) const;

  std::vector<Variable> variables_;
  VariableMap<Facts> facts_;
};

}  // namespace kroton
