#include "autodiff/rules/captures.h"

#include <algorithm>
#include <memory>

#include "autodiff/rules/user_rules.h"
#include "graph/traversal.h"
#include "ops/core/pass_through.h"

namespace kroton {
namespace {

class Replaced final : public PassThrough {
 public:
  explicit Replaced(std::span<const Variable> variables) {
    for (const Variable& variable : variables)
      variables_.emplace_back(variable.node().weak_from_this(), variable.index());
  }

  std::string_view name() const override { return "replaced"; }
  std::string format(std::span<const std::string> inputs) const override { return inputs[0]; }

  /// Adds the replaced variables that are still alive. No rule can have captured the others.
  void add_variables_to(VariableSet& set) const {
    for (const auto& [node, index] : variables_) {
      if (const auto alive = node.lock()) set.insert(alive->output(index));
    }
  }

  // A derivative reads the graph behind the mark, so the derivative gets the mark too.
  std::vector<Derivative> pull_back(const Pullback& pullback) const override {
    return push_forward({pullback.node, pullback.cotangents});
  }
  std::vector<Derivative> push_forward(const Pushforward& pushforward) const override {
    return {pushforward.tangent().with_value(pushforward.applied_to_first(pushforward.tangent().value))};
  }

 private:
  std::vector<std::pair<std::weak_ptr<const Apply>, int>> variables_;
};

/// Applies the rules to placeholders, and returns what they build. Any variable there that does not come from the
/// placeholders is a constant or has been captured.
Variables built_from_placeholders(const UserRules& rules, const Apply& node) {
  const Variables inputs = placeholders_for(node.inputs());
  const Variables results = placeholders_for(node.outputs());
  Variables built;
  try {
    if (rules.has_gradient_rule())
      built = rules.gradients(inputs, results, placeholders_for(results), std::vector(inputs.size(), false));
    if (rules.has_forward_rule())
      std::ranges::copy(rules.tangents(inputs, results, placeholders_for(inputs), std::vector(inputs.size(), true)),
                        std::back_inserter(built));
  } catch (const GradientError&) {
    // The rule differentiates its result with respect to its inputs, which is impossible with placeholders.
    return {};
  }
  std::erase_if(built, std::not_fn(&Variable::defined));
  return built;
}

}  // namespace

bool has_user_rules(std::span<const Variable> roots) {
  return std::ranges::any_of(nodes_in_order(roots), [](const Apply* node) { return rules_of(*node) != nullptr; });
}

Variable mark_replaced(const Variable& replacement, std::span<const Variable> replaced) {
  return apply<Replaced>({replacement}, replaced);
}

void check_captures(std::span<const Variable> roots, const VariableSet& active) {
  const std::vector<Variable> order = post_order(roots);
  VariableSet replaced;
  for (const Variable& variable : order) {
    if (const auto* mark = op_as<Replaced>(variable)) mark->add_variables_to(replaced);
  }
  VariableSet captured;
  for (const Variable& variable : order) {
    const Apply& node = variable.node();
    const UserRules* rules = rules_of(node);
    if (rules == nullptr || rules->are_built_in() || !active.contains(variable)) continue;
    const Site site(Origin{node.origin().where, node.origin().operation, true});
    for (const Variable& used : newly_reached(built_from_placeholders(*rules, node), captured)) {
      if (!replaced.contains(used)) continue;
      reject<GradientError>("the rule captures {}, which has been replaced since; make that one of its inputs", used);
    }
  }
}

}  // namespace kroton
