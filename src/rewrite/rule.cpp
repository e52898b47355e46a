#include "rewrite/rule.h"

#include "graph/diagnostics.h"
#include "graph/site.h"
#include "ops/scalar_op.h"

namespace kroton {
namespace {

Variable instantiate(const Variable& pattern, const VariableMap<Variable>& bindings) {
  // As a literal, a pattern's constant takes the dtype of what it ends up beside.
  if (const Tensor* value = constant_value(pattern)) return value->item<double>();
  if (pattern.owner() == nullptr) return bindings.at(pattern);
  std::vector<Variable> operands;
  for (const Variable& input : pattern.node().inputs()) operands.push_back(instantiate(input, bindings));
  return apply(*scalar_op_of(pattern.node()), std::move(operands));
}

}  // namespace

Rule::Rule(std::string_view rule_name, const Variable& before, const Variable& after)
    : Rule(rule_name, before.node().op().name(), [before, after](const Apply& node, Matcher& matcher) {
        VariableMap<Variable> bindings;
        const bool applies = is_float(node.output().dtype()) && matcher.match(before.node(), node, bindings);
        return applies ? instantiate(after, bindings) : Variable();
      }) {}

RuleSet::RuleSet(std::initializer_list<Rule> rules) {
  for (const Rule& rule : rules) by_op_[rule.op].push_back(rule);
}

Variable RuleSet::apply(const Variable& variable, Matcher& matcher) const {
  const Apply& node = variable.node();
  const auto candidates = by_op_.find(node.op().name());
  if (candidates == by_op_.end()) return {};
  const Site site(node.origin());
  const std::size_t opened_before = matcher.opened.size();
  for (const Rule& rule : candidates->second) {
    Variable replacement = rule.attempt(node, matcher);
    if (!replacement.defined()) {
      matcher.opened.resize(opened_before);
    } else if (replacement.dtype() == variable.dtype() && replacement.ndim() == variable.ndim()) {
      return replacement;
    } else {
      reject<InternalError>("the rule \"{}\" turns {} into {}", rule.name, variable, replacement);
    }
  }
  return {};
}

}  // namespace kroton
