#include "rewrite/rewriter.h"

#include <algorithm>

#include "graph/diagnostics.h"
#include "ops/evaluator.h"
#include "ops/primitive.h"

namespace kroton {
namespace {

/// Larger constants are merged only with themselves, and folding makes none larger than its inputs.
constexpr std::int64_t small_constant = 256;

template <class T>
void append_bytes(std::string& key, std::span<const T> items) {
  key.append(reinterpret_cast<const char*>(items.data()), items.size_bytes());
}

/// Equal for two variables only if they are sure to have equal values. Empty for one that is like no other.
std::string structure_of(const Variable& variable) {
  const Apply& node = variable.node();
  if (const Tensor* value = constant_value(variable)) {
    if (value->size() > small_constant) return {};
    std::string key = to_string(variable.type());
    append_bytes(key, value->bytes());
    return key;
  }
  if (node.inputs().empty()) return {};
  std::string key = fmt::format("{}({}){};", node.op().name(), node.op().attributes(), variable.index());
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
    return {};  // It is for a call to report, if one needs the value.
  }
}

}  // namespace

Rewriter::Rewriter(Options options)
    : options_(std::move(options)), substitution_({}, [this](const Variable& variable) { return finish(variable); }) {}

Variable Rewriter::replacement_for(const Variable& variable) const {
  if (options_.folds_constants) {
    if (Variable value = folded(variable); value.defined()) return value;
  }
  Matcher matcher;
  for (const RuleSet* rules : options_.rules) {
    if (Variable replacement = rules->apply(variable, matcher); replacement.defined()) return replacement;
  }
  return {};
}

Variable Rewriter::finish(const Variable& variable) {
  std::string structure = structure_of(variable);
  if (const auto twin = by_structure_.find(structure); twin != by_structure_.end()) return twin->second.first;

  Variable result = replacement_for(variable);
  if (result.defined()) {
    if (!substitution_.has_met(result)) result.named(variable.name());
    result = substitution_(result);
  } else {
    result = variable;
    substitution_.keep(result);
  }
  if (!structure.empty()) by_structure_.emplace(std::move(structure), std::pair(result, variable));
  return result;
}

}  // namespace kroton
