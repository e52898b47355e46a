// Builds a user's rules, and checks them as far as is possible before they are applied to a graph.

#include "rewrite/user_rule.h"

#include "graph/leaves.h"
#include "ops/core/composite.h"
#include "ops/elementwise/scalar_op.h"

namespace kroton {
namespace {

/// Matching and instantiating recurse over the pattern as a tree, so its size must be limited.
constexpr std::size_t max_pattern_size = 1000;

bool may_be_in_pattern(const Variable& variable) {
  const Apply& node = variable.node();
  if (constant_value(variable) != nullptr) return variable.ndim() == 0;
  if (is_input(variable)) return is_float(variable.dtype());
  if (is_op(node, "cast")) return node.inputs()[0].dtype() == DType::Bool && is_float(variable.dtype());
  return scalar_op_of(node) != nullptr || op_as<Composite>(variable) != nullptr;
}

VariableSet inputs_of_pattern(const Variable& pattern) {
  VariableSet inputs;
  VariableMap<std::size_t> sizes;
  for (const Variable& variable : post_order({&pattern, 1})) {
    if (!may_be_in_pattern(variable))
      reject<TypeError>("{} is not an elementwise op, a number or a float input; write the rule as a function",
                        variable);
    std::size_t size = 1;
    for (const Variable& input : variable.node().inputs()) size += sizes.at(input);
    if (size > max_pattern_size) reject<ValueError>("a pattern may have at most {} terms", max_pattern_size);
    sizes.emplace(variable, size);
    if (is_input(variable)) inputs.insert(variable);
  }
  return inputs;
}

std::shared_ptr<const RewriteRule::Impl> as_users(Rule rule) {
  if (rule.name.empty()) reject<ValueError>("a rule needs a name");
  rule.is_users = true;
  return std::make_shared<const RewriteRule::Impl>(RewriteRule::Impl{std::move(rule)});
}

}  // namespace

// NOLINTNEXTLINE(performance-unnecessary-value-param)
RewriteRule::RewriteRule(std::string name, const Variable& before, const Variable& after, Location where) {
  const Site site(where, "RewriteRule");
  if (before.owner() == nullptr) reject<ValueError>("the rule \"{}\" has no op to look for in {}", name, before);
  if (!is_float(before.dtype()) || after.dtype() != before.dtype())
    reject<TypeError>("the rule \"{}\" turns {} into {}, and must keep one float dtype", name, before, after);
  const VariableSet found = inputs_of_pattern(before);
  const VariableSet used = inputs_of_pattern(after);
  for (const Variable& input : used) {
    if (!found.contains(input)) reject<GraphError>("the rule \"{}\" uses {}, which it does not look for", name, input);
  }
  for (const Variable& input : found) {
    if (!used.contains(input)) reject<GraphError>("the rule \"{}\" drops {}, and with it a shape", name, input);
  }
  impl_ = as_users({name, before, after});
}

// NOLINTNEXTLINE(performance-unnecessary-value-param)
RewriteRule::RewriteRule(std::string name, std::string op, Replace replace, Location where) {
  const Site site(where, "RewriteRule");
  if (!replace) reject<ValueError>("the rule \"{}\" has an empty function", name);
  const auto attempt = [name, replace = std::move(replace)](const Apply& node, Matcher& /*matcher*/) {
    Variable replacement = replace(node);
    if (!replacement.defined() || is(replacement, node.output())) return Variable();
    if (node.output_count() != 1) reject<GraphError>("the rule \"{}\" cannot replace an op with several results", name);
    return replacement;
  };
  impl_ = as_users({name, op, attempt});
}

}  // namespace kroton
