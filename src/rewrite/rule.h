#pragma once

#include <functional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "rewrite/matcher.h"

namespace kroton {

/// A local rewrite. The replacement has the dtype and shape of what it replaces, keeps each of its shape checks, and
/// uses every value that it used, since computing one of them might fail.
struct Rule {
  /// The replacement for a node's result; undefined if the rule does not apply.
  using Attempt = std::function<Variable(const Apply&, Matcher&)>;

  /// From two graphs of elementwise ops, whose inputs stand for any float variables.
  Rule(std::string_view rule_name, const Variable& before, const Variable& after);
  Rule(std::string_view rule_name, std::string_view root_op, Attempt rule_attempt)
      : name(rule_name), op(root_op), attempt(std::move(rule_attempt)) {}

  std::string_view name;
  /// The name of the op that it is tried on.
  std::string_view op;
  Attempt attempt;
};

class RuleSet {
 public:
  RuleSet(std::initializer_list<Rule> rules);

  /// The replacement that the first rule to apply gives, built at the variable's own origin; undefined if none does.
  Variable apply(const Variable& variable, Matcher& matcher) const;

 private:
  std::unordered_map<std::string_view, std::vector<Rule>> by_op_;
};

}  // namespace kroton
