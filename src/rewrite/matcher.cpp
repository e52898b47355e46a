#include "rewrite/matcher.h"

#include <algorithm>
#include <cmath>

#include "ops/core/primitive.h"
#include "ops/core/unique_op.h"

namespace kroton {

const Apply* Matcher::open(const Variable& variable) {
  const Variable seen = sight_ ? sight_(variable) : variable;
  if (!seen.defined()) return nullptr;
  opened.push_back(variable);
  return &seen.node();
}

const Apply* Matcher::open(const Variable& variable, std::string_view op) {
  const Apply* node = open(variable);
  if (node == nullptr || is_op(*node, op)) return node;
  opened.pop_back();
  return nullptr;
}

std::optional<double> Matcher::number(const Variable& variable) {
  if (variable.ndim() != 0) return std::nullopt;
  const Apply* cast = open(variable, "cast");
  const Apply* leaf = open(cast != nullptr ? cast->inputs()[0] : variable, "constant");
  if (leaf == nullptr) return std::nullopt;
  return constant_value(leaf->output())->astype(variable.dtype()).item<double>();
}

bool Matcher::same(const Variable& a, const Variable& b, int depth) {
  if (is(a, b)) return true;
  if (depth == 0 || a.type() != b.type() || a.index() != b.index()) return false;
  const Apply* first = open(a);
  const Apply* second = first != nullptr ? open(b, first->op().name()) : nullptr;
  // The rules of two `custom_grad` ops cannot be compared.
  if (second == nullptr || identity_of(first->op()) != nullptr || is_op(*first, "custom_grad")) return false;
  if (first->inputs().empty()) {
    const Tensor* value = constant_value(first->output());
    // Compare the bits, because 0 and -0 are equal as numbers but are not interchangeable.
    return value != nullptr && std::ranges::equal(value->bytes(), constant_value(second->output())->bytes());
  }
  return key_of(first->op()) == key_of(second->op()) &&
         std::ranges::equal(first->inputs(), second->inputs(),
                            [&](const Variable& x, const Variable& y) { return same(x, y, depth - 1); });
}

bool Matcher::match(const Apply& pattern, const Apply& node, VariableMap<Variable>& bindings) {
  // Of the ops in a pattern only `cast` has an attribute, and its dtype stands for any float dtype.
  if (pattern.op().name() != node.op().name() || identity_of(pattern.op()) != identity_of(node.op())) return false;
  const int orders = is_op(pattern, "add") || is_op(pattern, "mul") ? 2 : 1;
  const std::size_t count = pattern.inputs().size();
  const std::size_t opened_before = opened.size();
  for (int turn = 0; turn < orders; ++turn) {
    VariableMap<Variable> tried = bindings;
    std::size_t matched = 0;
    while (matched < count && match(pattern.inputs()[matched], node.inputs()[(matched + turn) % count], tried))
      ++matched;
    if (matched == count) {
      bindings = std::move(tried);
      return true;
    }
    opened.resize(opened_before);
  }
  return false;
}

bool Matcher::match(const Variable& pattern, const Variable& variable, VariableMap<Variable>& bindings) {
  if (const Tensor* value = constant_value(pattern)) {
    const auto wanted = value->astype(is_float(variable.dtype()) ? variable.dtype() : DType::Float64).item<double>();
    const std::optional<double> found = number(variable);
    return found && *found == wanted && std::signbit(*found) == std::signbit(wanted);
  }
  if (pattern.owner() == nullptr) {
    const auto [binding, is_new] = bindings.emplace(pattern, variable);
    return is_new || same(binding->second, variable);
  }
  const Apply* node = open(variable);
  return node != nullptr && match(pattern.node(), *node, bindings);
}

}  // namespace kroton
