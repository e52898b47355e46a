#include "rewrite/rule.h"

#include <kroton/elementwise.h>

#include <algorithm>

#include "graph/diagnostics.h"
#include "graph/leaves.h"
#include "graph/site.h"
#include "ops/core/promotion.h"
#include "ops/core/unique_op.h"
#include "ops/elementwise/scalar_op.h"

namespace kroton {
namespace {

/// Builds the pattern on the bound variables. `dtype` replaces the float dtype that the pattern was written in.
Variable instantiate(const Variable& pattern, const VariableMap<Variable>& bindings, DType dtype) {
  // A pattern's constant becomes a literal, so that it takes the dtype of the operand beside it.
  if (const Tensor* value = constant_value(pattern)) return value->item<double>();
  if (pattern.owner() == nullptr) return bindings.at(pattern);
  const Apply& node = pattern.node();
  std::vector<Variable> operands;
  for (const Variable& input : node.inputs()) operands.push_back(instantiate(input, bindings, dtype));
  if (is_op(node, "cast")) return cast(operands.front(), dtype);
  const auto is_float_tensor = [](const Variable& x) { return is_float(x.dtype()) && !is_literal(x); };
  if (is_float(pattern.dtype()) && std::ranges::none_of(operands, is_float_tensor))
    operands.back() = promoted(operands.back(), dtype);
  if (const ScalarOp* op = scalar_op_of(node)) return apply(*op, std::move(operands));
  return node.with_inputs(promoted(std::move(operands)))->output().named("");
}

bool may_be_equal(const Type& a, const Type& b) {
  return a.dtype == b.dtype && std::ranges::equal(a.shape, b.shape, [](std::int64_t x, std::int64_t y) {
           return x == y || x == unknown || y == unknown;
         });
}

}  // namespace

Rule::Rule(std::string_view rule_name, const Variable& before, const Variable& after)
    : Rule(rule_name, before.node().op().name(), [before, after](const Apply& node, Matcher& matcher) {
        VariableMap<Variable> bindings;
        const DType dtype = node.output().dtype();
        const bool applies = is_float(dtype) && matcher.match(before.node(), node, bindings);
        return applies ? instantiate(after, bindings, dtype) : Variable();
      }) {
  pattern = before;
}

RuleSet::RuleSet(std::vector<Rule> rules) : rules_(std::move(rules)) {
  for (const Rule& rule : rules_) by_op_[rule.op].push_back(&rule);
}

Variable RuleSet::apply(const Variable& variable, Matcher& matcher) const {
  const Apply& node = variable.node();
  const auto candidates = by_op_.find(node.op().name());
  if (candidates == by_op_.end()) return {};
  const Site site(node.origin());
  const bool is_krotons_op = identity_of(node.op()) == nullptr;
  const std::size_t opened_before = matcher.opened.size();
  for (const Rule* rule : candidates->second) {
    if (!(is_krotons_op || rule->is_users) || !matcher.control().is_enabled(rule->name)) continue;
    Variable replacement = rule->attempt(node, matcher);
    if (replacement.defined()) replacement = matcher.control().review({rule->name, variable, replacement});
    if (!replacement.defined()) {
      matcher.opened.resize(opened_before);
      continue;
    }
    if (!may_be_equal(replacement.type(), variable.type())) {
      const std::string fault = fmt::format("the rule \"{}\" turns {} into {}", rule->name, variable, replacement);
      if (rule->is_users) reject<TypeError>("{}, and must keep the dtype and the shape", fault);
      reject<InternalError>("{}", fault);
    }
    matcher.applied = rule;
    matcher.control().report({rule->name, variable, replacement});
    return replacement;
  }
  return {};
}

}  // namespace kroton
