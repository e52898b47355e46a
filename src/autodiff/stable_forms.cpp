#include "autodiff/stable_forms.h"

#include "rewrite/rules.h"

namespace kroton {

StableForms::StableForms(std::span<const Variable> roots, VariableSet opaque) : opaque_(std::move(opaque)) {
  visit(roots);
}

const StableForms::Form* StableForms::find(const Variable& variable) const {
  const auto found = forms_.find(variable);
  return found != forms_.end() ? &found->second : nullptr;
}

Variable StableForms::sight_of(Variable variable) const {
  while (!opaque_.contains(variable)) {
    const Form* form = find(variable);
    if (form == nullptr) return variable;
    variable = form->value;
  }
  return {};
}

void StableForms::visit(std::span<const Variable> roots) {
  for (const Variable& variable : newly_reached(roots, visited_)) {
    Matcher matcher([this](const Variable& operand) { return sight_of(operand); });
    Form form{stabilizing_rules().apply(variable, matcher), {}};
    if (!form.value.defined()) continue;
    visit({&form.value, 1});

    // To look at a variable's form is to skip whatever that form skipped.
    VariableSet listed;
    std::vector<Variable> pending = matcher.opened;
    while (!pending.empty()) {
      const Variable skipped = pending.back();
      pending.pop_back();
      if (!listed.insert(skipped).second) continue;
      form.skipped.push_back(skipped);
      if (const Form* inner = find(skipped)) {
        pending.push_back(inner->value);
        pending.insert(pending.end(), inner->skipped.begin(), inner->skipped.end());
      }
    }
    forms_.emplace(variable, std::move(form));
  }
}

}  // namespace kroton
