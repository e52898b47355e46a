#include "rewrite/rewriter.h"

#include <algorithm>

#include "graph/diagnostics.h"
#include "interpreter/evaluator.h"
#include "ops/core/composite.h"
#include "rewrite/gradient_marks.h"

namespace kroton {
namespace {

/// Equal constants are merged only up to this many elements. Folding makes a larger constant only if one of the node's
/// inputs is at least as large.
constexpr std::int64_t small_constant = 256;
/// If rules are still rewriting their own results at this depth, they are assumed never to end.
constexpr int max_rewrite_depth = 200;

template <class T>
void append_bytes(std::string& key, std::span<const T> items) {
  key.append(reinterpret_cast<const char*>(items.data()), items.size_bytes());
}

/// A key that is equal for two variables only if they are sure to have equal values. It is empty for a variable that
/// must not be merged.
std::string structure_of(const Variable& variable) {
  const Apply& node = variable.node();
  if (const Tensor* value = constant_value(variable)) {
    if (value->size() > small_constant) return {};
    std::string key = to_string(variable.type());
    append_bytes(key, value->bytes());
    return key;
  }
  if (node.inputs().empty()) return {};
  std::string key = key_of(node.op()) + std::to_string(variable.index()) + ";";
  for (const Variable& input : node.inputs()) {
    const std::array<std::uintptr_t, 2> identity{reinterpret_cast<std::uintptr_t>(&input.node()),
                                                 static_cast<std::uintptr_t>(input.index())};
    append_bytes<std::uintptr_t>(key, identity);
  }
  return key;
}

Variable folded(const Variable& variable) {
  if (variable.owner() == nullptr || primitive_of(variable.node()).always_depends_on_values()) return {};
  std::int64_t affordable = small_constant;
  for (const Variable& input : variable.node().inputs()) {
    const Tensor* value = constant_value(input);
    if (value == nullptr) return {};
    affordable = std::max(affordable, value->size());
  }
  const Shape& shape = variable.type().shape;
  if (std::ranges::count(shape, unknown) != 0 || shape.element_count() > affordable) return {};
  try {
    return evaluate(NodeOrder({variable}), {}).front();
  } catch (const Error&) {
    return {};  // A call will report the error, if it needs the value.
  }
}

Variable unwrapped(const Variable& variable) {
  const auto* composite = op_as<Composite>(variable);
  if (composite == nullptr) return unmarked(variable);
  const Site site(variable.node().origin());
  return composite->formula(variable.node().inputs());
}

}  // namespace

Rewriter::Rewriter(const RuleSet& rules, const RewriteControl& control, Options options)
    : rules_(rules),
      control_(control),
      options_(options),
      substitution_({}, [this](const Variable& variable) { return finish(variable); }) {}

void Rewriter::check_leaves(const Rule& rule, const Variable& replacement) const {
  post_order({&replacement, 1}, [&](const Variable& variable) -> std::span<const Variable> {
    if (substitution_.has_met(variable)) return {};
    if (variable.owner() == nullptr && constant_value(variable) == nullptr)
      reject<GraphError>("the rule \"{}\" brings in {}, which the node does not depend on", rule.name, variable);
    return variable.node().inputs();
  });
}

Variable Rewriter::replacement_for(const Variable& variable) const {
  if (options_.unwraps) {
    if (Variable inner = unwrapped(variable); inner.defined()) return inner;
  }
  if (options_.folds_constants && control_.is_enabled(constant_folding)) {
    if (Variable value = folded(variable); value.defined()) {
      control_.report({constant_folding, variable, value});
      return value;
    }
  }
  Matcher matcher(control_);
  Variable replacement = rules_.apply(variable, matcher);
  if (!replacement.defined() || !matcher.applied->is_users) return replacement;
  const Site site(variable.node().origin());
  if (depth_ >= max_rewrite_depth) {
    reject<GraphError>("the rule \"{}\" never comes to an end: after {} rewrites in a row it still applies to {}",
                       matcher.applied->name, depth_, variable);
  }
  check_leaves(*matcher.applied, replacement);
  return replacement;
}

Variable Rewriter::finish(const Variable& variable) {
  std::string structure = control_.is_enabled(merging) ? structure_of(variable) : std::string();
  if (const auto twin = by_structure_.find(structure); twin != by_structure_.end()) {
    const auto& [result, first] = twin->second;
    if (variable.owner() != nullptr && !is(variable, first)) control_.report({merging, variable, result});
    return result;
  }

  Variable result = replacement_for(variable);
  if (result.defined()) {
    if (!substitution_.has_met(result) && !variable.name().empty()) result.named(variable.name());
    ++depth_;
    result = substitution_(result);
    --depth_;
  } else {
    result = variable;
    substitution_.keep(result);
  }
  if (!structure.empty()) by_structure_.emplace(std::move(structure), std::pair(result, variable));
  return result;
}

}  // namespace kroton
