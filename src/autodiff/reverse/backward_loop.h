#pragma once

// Builds the loops that compute a loop's gradient, given the pullback of one step. This includes truncated gradients
// and checkpoints.

#include <kroton/graph.h>

#include <vector>

#include "autodiff/stable_forms.h"
#include "ops/core/derivative.h"

namespace kroton {

/// The pullback of one step of a loop, in terms of that step's own variables.
struct BackwardStep {
  /// The cotangent of a state at three times: after the last step, after this step (a placeholder), and before this
  /// step.
  struct State {
    Variable last{};
    Variable incoming;
    Variable outgoing{};
  };
  /// What the step adds to the cotangent of a variable that is outside the loop.
  struct Sum {
    Variable target;
    std::vector<Variable> terms;
    Masking masking;

    Variable nothing() const { return filler_like(target, masking).value; }
  };
  /// The cotangent of the row that the step reads from a sequence.
  struct Row {
    Variable sequence;
    Derivative cotangent;
    /// The masking of the whole sequence's cotangent.
    Masking masking;

    Variable nothing() const { return filler_like(sequence, masking).value; }
  };

  const Apply& loop;
  /// The print ops in the loop's own body.
  VariableSet prints{};
  std::vector<State> states{};
  std::vector<Sum> sums{};
  std::vector<Row> rows{};
  /// The variables that the loop computes at every step.
  VariableSet computed{};
  /// The loops among the nodes of `computed`.
  std::vector<const Apply*> inner_loops{};
  /// The single elements that the body gathers inside branches. Each maps to the value that the step can record for it:
  /// the element if its branches run, and otherwise 0.
  VariableMap<Variable> picked{};
};

/// The cotangents of the initial states, of the sums' targets and of the whole sequences.
struct LoopGradients {
  std::vector<Variable> states;
  std::vector<Variable> sums;
  std::vector<Variable> rows;
};

/// Builds the loops that run the backward step, from the last step to the first. The results are valid only if the loop
/// has at least one step. If the gradient is truncated, `states` holds the cotangents at the earliest step reached.
LoopGradients run_backwards(const BackwardStep& step, StableForms& forms);

}  // namespace kroton
