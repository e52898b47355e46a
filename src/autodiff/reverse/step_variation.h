#pragma once

#include <span>
#include <vector>

#include "graph/traversal.h"

namespace kroton {

class Loop;

/// How the variables of a loop's body change from step to step.
class StepVariation {
 public:
  StepVariation(std::span<const Variable> roots, const Variable& step, const Detour& detour);

  /// Those of the body that the roots depend on, each after its inputs.
  const std::vector<Variable>& variables() const { return variables_; }
  /// If not, the variable can be computed again from the sequences and shapes alone.
  bool depends_on_states(const Variable& variable) const { return facts_of(variable).on_states; }
  bool may_change_shape(const Variable& variable) const { return facts_of(variable).in_shape; }

 private:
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
