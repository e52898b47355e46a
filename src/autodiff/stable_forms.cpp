#include "autodiff/stable_forms.h"

#include "graph/diagnostics.h"
#include "ops/core/unique_op.h"
#include "rewrite/gradient_marks.h"
#include "rewrite/rules.h"

namespace kroton {
namespace {

/// A broadcast leaves elements out if it broadcasts to an extent of 0.
bool may_leave_elements_out(const Apply& node) { return is_op(node, "subtensor") || is_op(node, "broadcast_to"); }

}  // namespace

StableForms::StableForms(std::span<const Variable> roots, VariableSet opaque) : opaque_(std::move(opaque)) {
  visit(roots);
}

const StableForms::Form* StableForms::find(const Variable& variable) const {
  const auto found = forms_.find(variable);
  return found != forms_.end() ? &found->second : nullptr;
}

Detour StableForms::detour() const {
  return [this](const Variable& variable) {
    const Form* form = find(variable);
    return form != nullptr ? &form->value : nullptr;
  };
}

Variable StableForms::sight_of(Variable variable) const {
  while (!opaque_.contains(variable)) {
    const Form* form = find(variable);
    if (form == nullptr && !is_op(variable.node(), "replaced")) return variable;
    variable = form != nullptr ? form->value : Variable(variable.node().inputs()[0]);
  }
  return {};
}

std::vector<Variable> StableForms::visit(std::span<const Variable> roots) {
  std::vector<Variable> reached = newly_reached(roots, visited_);
  for (const Variable& variable : reached) {
    has_replacements_ = has_replacements_ || is_op(variable.node(), "replaced");
    for (const Variable& skipped : skipped_by(variable)) {
      if (!opaque_.contains(skipped)) continue;
      reject<GradientError>(
          "an earlier gradient went through a stable form that skips {}; name it in that call to grad too", skipped);
    }
    Matcher matcher(control_, [this](const Variable& operand) { return sight_of(operand); });
    Form form{stabilizing_rules().apply(variable, matcher), {}};
    if (!form.value.defined()) continue;
    for (const Variable& part : visit({&form.value, 1})) parts_.insert(part);

    form.skipped = matcher.opened;
    for (const Variable& opened : matcher.opened) {
      form.masks = form.masks || may_leave_elements_out(opened.node());
      // A rule that looks into a variable's form also skips whatever that form skipped.
      for (const Form* inner = find(opened); inner != nullptr; inner = find(inner->value)) {
        form.skipped.insert(form.skipped.end(), {inner->value, mark_skipped(inner->value, inner->skipped)});
        form.masks = form.masks || inner->masks;
      }
    }
    forms_.emplace(variable, std::move(form));
  }
  return reached;
}

}  // namespace kroton
