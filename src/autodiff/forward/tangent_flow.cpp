#include "autodiff/forward/tangent_flow.h"

#include <unordered_set>

#include "autodiff/differentiation.h"
#include "ops/control/branch.h"
#include "ops/control/loop.h"

namespace kroton {
namespace {

std::span<const Variable> listed_for(const Variable& variable, const VariableMap<std::vector<Variable>>& lists) {
  const auto found = lists.find(variable);
  return found != lists.end() ? found->second : std::span<const Variable>();
}

}  // namespace

TangentFlow::TangentFlow(std::span<const Variable> roots, const StableForms& forms, std::span<const Variable> wrt)
    : roots_(roots.begin(), roots.end()),
      order_(
          post_order(roots, [detour = forms.detour()](const Variable& x) { return kroton::sources_of(x, detour); })) {
  link_all(forms);
  const VariableSet moving = downstream_of(wrt);
  for (const Variable& variable : post_order(roots, [&](const Variable& x) { return sources_of(x); })) {
    if (moving.contains(variable)) active_.insert(variable);
  }
}

std::span<const Variable> TangentFlow::sources_of(const Variable& variable) const {
  return listed_for(variable, sources_);
}

VariableSet TangentFlow::downstream_of(std::span<const Variable> variables) const {
  const std::vector<Variable> reached = post_order(variables, [&](const Variable& x) { return listed_for(x, users_); });
  return {reached.begin(), reached.end()};
}

void TangentFlow::link(const Variable& source, const Variable& user) {
  if (!is_float(source.dtype()) || !is_float(user.dtype())) return;
  sources_[user].push_back(source);
  users_[source].push_back(user);
}

void TangentFlow::link_all(const StableForms& forms) {
  std::unordered_set<const Apply*> loops;
  for (const Variable& variable : order_) {
    const Apply& node = variable.node();
    const std::vector<Variable>& inputs = node.inputs();
    if (inputs.empty() || is_given(variable, roots_)) continue;
    if (const StableForms::Form* form = forms.find(variable)) {
      link(form->value, variable);
    } else if (is_state(node)) {
      link(inputs[0], variable);
    } else if (const Branch* branch = as_branch(node)) {
      for (const int side : {0, 1}) link(inputs[branch->input_for(side, variable.index())], variable);
    } else if (const Loop* loop = as_loop(node)) {
      const int result = variable.index();
      link(inputs[result < loop->state_count ? loop->state(result) : loop->next(0) + result], variable);
      if (!loops.insert(&node).second) continue;
      for (int i = 0; i < loop->state_count; ++i) link(inputs[loop->next(i)], inputs[loop->state(i)]);
    } else {
      const Primitive& op = primitive_of(node);
      for (int i = 0; i < std::ssize(inputs); ++i) {
        if (op.pushes_forward_from(i)) link(inputs[i], variable);
      }
    }
  }
}

}  // namespace kroton
