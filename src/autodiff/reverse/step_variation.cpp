#include "autodiff/reverse/step_variation.h"

#include <algorithm>

#include "ops/control/branch.h"
#include "ops/control/loop.h"

namespace kroton {
namespace {

bool has_fixed_shape(const Variable& variable) { return std::ranges::count(variable.type().shape, unknown) == 0; }

}  // namespace

StepVariation::StepVariation(std::span<const Variable> roots, const Variable& step, const Detour& detour) {
  variables_ = post_order(roots, [&](const Variable& variable) {
    return varies_with(variable, step) ? sources_of(variable, detour) : std::span<const Variable>();
  });
  std::erase_if(variables_, [&](const Variable& variable) { return !varies_with(variable, step); });
  for (const Variable& variable : variables_) {
    const Variable* other = detour(variable);
    Facts facts = other != nullptr ? facts_of(*other) : deduce(variable);
    facts.in_value = facts.in_value || is(variable, step);
    facts_.emplace(variable, facts);
  }
}

StepVariation::Facts StepVariation::facts_of(const Variable& variable) const {
  const auto found = facts_.find(variable);
  return found != facts_.end() ? found->second : Facts();
}

StepVariation::Facts StepVariation::deduce(const Variable& variable) const {
  const Apply& node = variable.node();
  Facts facts{.in_shape = as_branch(node) != nullptr, .on_states = is_state(node)};
  for (int i = 0; i < std::ssize(node.inputs()); ++i) {
    const Facts input = facts_of(node.inputs()[i]);
    const Use use = primitive_of(node).use_of(i);
    facts.in_value = facts.in_value || (use == Use::Shape ? input.in_shape : input.in_value);
    facts.in_shape = facts.in_shape || input.in_shape || (use == Use::Extent && input.in_value);
    // Reading only a state's shape does not count. A recorded extent would be data-dependent, and would not broadcast.
    facts.on_states = facts.on_states || (input.on_states && use != Use::Shape);
  }
  if (const Loop* loop = as_loop(node)) facts.in_shape = result_may_change_shape(node, *loop, variable.index());
  if (has_fixed_shape(variable)) facts.in_shape = false;
  return facts;
}

/// Only types are trusted inside an inner loop's body, because a state there does not show what its next value depends
/// on.
bool StepVariation::result_may_change_shape(const Apply& node, const Loop& loop, int result) const {
  const std::vector<Variable>& inputs = node.inputs();
  if (result < loop.state_count) return may_change_shape(inputs[Loop::initial(result)]);
  return loop.has_stop || facts_of(inputs[Loop::count]).in_value || !has_fixed_shape(inputs[loop.next(0) + result]);
}

}  // namespace kroton
