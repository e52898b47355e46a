#pragma once

#include <kroton/graph.h>

#include <vector>

#include "autodiff/stable_forms.h"
#include "ops/core/derivative.h"

namespace kroton {

/// The pullback of one step of a loop, in terms of that step's own variables.
struct BackwardStep {
  /// A state's cotangent: after the last step, after this one (a stand-in), and before this one.
  struct State {
    Variable last{};
    Variable incoming;
    Variable outgoing{};
  };
  /// What the step adds to the cotangent of a variable from outside.
  struct Sum {
    Variable target;
    std::vector<Variable> terms;
    Masking masking;

    Variable nothing() const { return filler_like(target, masking).value; }
  };
  struct Row {
    Variable sequence;
    Derivative cotangent;
    /// Of the whole sequence's cotangent.
    Masking masking;

    Variable nothing() const { return filler_like(sequence, masking).value; }
  };

  const Apply& loop;
  /// Those of the loop's own body.
  VariableSet prints{};
  std::vector<State> states{};
  std::vector<Sum> sums{};
  std::vector<Row> rows{};
  /// The variables that the loop computes at every step.
  VariableSet computed{};
  /// The loops among their nodes.
  std::vector<const Apply*> inner_loops{};
  /// Elements that are picked out under branches, each with what the step can record: the element, or else 0.
  VariableMap<Variable> picked{};
};

/// The cotangents of the first states, of the sums' targets and of the whole sequences.
struct LoopGradients {
  std::vector<Variable> states;
  std::vector<Variable> sums;
  std::vector<Variable> rows;
};

/// Builds the loops that run the step from last to first. They hold only if there is at least one step. If the gradient
/// is truncated, the states' are those of the last step that it comes to.
LoopGradients run_backwards(const BackwardStep& step, StableForms& forms);

}  // namespace kroton
