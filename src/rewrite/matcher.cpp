#include "rewrite/matcher.h"

#include <algorithm>
#include <cmath>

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
  // Two rules for a gradient cannot be compared.
  if (second == nullptr || identity_of(first->op()) != nullptr || is_op(*first, "custom_grad")) return false;
  if (first->inputs().empty()) {
    const Tensor* value = constant_value(first->output());
    // By their bits, since 0 and -0 are equal and yet not the same.
    return value != nullptr && std::ranges::equal(value->bytes(), constant_value(second->output())->bytes());
  }
  return first->op().attributes() == second->op().attributes() &&
         std::ranges::equal(first->inputs(), second->inputs(),
                            [&](const Variable& x, const Variable& y) { return same(x, y, depth - 1); });
}

bool Matcher::match(const Apply& pattern, const Apply& node, VariableMap<Variable>& bindings) {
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
  if (pattern.owner() == nullptr) return same(bindings.emplace(pattern, variable).first->second, variable);
  const Apply* node = open(variable);
  return node != nullptr && match(pattern.node(), *node, bindings);
}

}  // namespace kroton
