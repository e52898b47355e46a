// The loaders of the ops that make up a loop. Generated code relies on the checks that `scan` puts around a loop's rows
// and states, so the loaders add those checks if a file lacks them.

#include <kroton/elementwise.h>

#include <algorithm>

#include "graph/traversal.h"
#include "ops/control/loop.h"
#include "ops/core/axes.h"
#include "ops/core/loaders.h"
#include "ops/core/unique_op.h"
#include "ops/shape/shape_ops.h"

namespace kroton {
namespace {

Variable checked_step(const Variable& step) {
  SavedNode::require(is_step(step.node()), "its step is not one");
  return step;
}

bool is_never_negative(const Variable& count) {
  const Tensor* known = constant_value(is_op(count.node(), "maximum") ? count.node().inputs()[1] : count);
  return measured_axis(count.node()) || (known != nullptr && known->item<std::int64_t>() >= 0);
}

Variable load_step(const SavedNode& node) {
  const Variable count = as_extent(node.only_input());
  return new_step(is_never_negative(count) ? count : maximum(count, 0), node.flag("backwards"));
}

Variable load_state(const SavedNode& node) {
  const Variable step = checked_step(node.inputs(2)[1]);
  SavedNode::require(!varies_with(node.input(0), step), "its first value comes from its own loop");
  return state_at(node.input(0), step, node.integer("index"));
}

Variable load_row(const SavedNode& node) {
  const Variable step = checked_step(node.inputs(2)[1]);
  const Variable& sequence = node.input(0);
  SavedNode::require(sequence.ndim() > 0 && !varies_with(sequence, step), "its input is no sequence");
  return is(expected_extent(sequence, 0), count_of(step)) ? bare_row_at(sequence, step) : row_at(sequence, step);
}

bool is_checked_against(const Variable& next, const Variable& state) {
  return std::ranges::all_of(all_axes(state.ndim()), [&](int axis) {
    const Variable extent = expected_extent(next, axis);
    return extent.defined() && measured_axis(extent.node()) == axis && is(extent.node().inputs()[0], state);
  });
}

Variable load_loop(const SavedNode& node) {
  const std::int64_t states = node.integer("states");
  const std::int64_t stacks = node.integer("stacks", node.flag("until") ? 1 : 0);
  const std::span<const Variable> inputs =
      node.inputs(Loop::initial(0) + 3 * states + stacks + (node.flag("until") ? 1 : 0));
  SavedNode::require(states + stacks > 0, "it has no result");

  LoopParts parts{checked_step(inputs[Loop::step])};
  const auto rest = inputs.subspan(Loop::initial(0) + states);
  VariableSet listed;
  for (int i = 0; i < states; ++i) {
    const Variable& state = parts.states.emplace_back(rest[i]);
    const Variable& next = rest[states + i];
    const bool is_new = listed.insert(state).second;
    SavedNode::require(is_new && is_state(state.node()) && is(state.node().inputs()[1], parts.step),
                       "a state is not its own");
    SavedNode::require(next.dtype() == state.dtype() && next.ndim() == state.ndim(),
                       "a state's next value is of another type");
    parts.next.push_back(is_checked_against(next, state) ? next : as_next(next, state));
  }
  parts.collected = Variables(rest.subspan(2 * states, stacks));
  if (node.flag("until")) {
    parts.stop = inputs.back();
    SavedNode::require(parts.stop.type() == Type{DType::Bool} && !goes_backwards(parts.step), "its stop is not valid");
  }
  // The steps of the loops that use a value from this loop's body. Those loops must end inside this loop.
  VariableSet inner_steps;
  post_order(rest.subspan(states), [&](const Variable& variable) -> std::span<const Variable> {
    if (!varies_with(variable, parts.step)) return {};
    const bool is_own_state = is_state(variable.node()) && is(variable.node().inputs()[1], parts.step);
    SavedNode::require(!is_own_state || listed.contains(variable), "its body reads a state that it does not list");
    const std::vector<Variable>& operands = variable.node().inputs();
    if (is_step(variable.node()) && !is(variable, parts.step)) inner_steps.insert(variable);
    if ((is_state(variable.node()) || is_row(variable.node())) && varies_with(operands[0], parts.step))
      inner_steps.insert(operands[1]);
    return operands;
  });
  parts.options.recorded = node.integer("recorded", 0, static_cast<int>(stacks));
  if (node.has("truncate_gradient")) parts.options.truncate_gradient = node.long_integer("truncate_gradient");
  if (node.has("checkpoint_every")) parts.options.checkpoint_every = node.long_integer("checkpoint_every");
  Variable first = make_loop(parts)->output();
  for (const Variable& step : inner_steps)
    SavedNode::require(!varies_with(first, step), "a loop within it has not ended");
  return first;
}

}  // namespace

Loaders loop_loaders() { return {{"step", load_step}, {"state", load_state}, {"row", load_row}, {"scan", load_loop}}; }

}  // namespace kroton
