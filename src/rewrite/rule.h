#pragma once

// Rewrite rules, and the tables that find the rules for an op.

#include <functional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "rewrite/matcher.h"

namespace kroton {

/// A local rewrite. The replacement must have the original's dtype and shape, and keep all of its shape checks. It must
/// also use every value that the original used, because computing any of those values might fail.
struct Rule {
  /// The replacement for a node's result; undefined if the rule does not apply.
  using Attempt = std::function<Variable(const Apply&, Matcher&)>;

  /// A rule from two graphs of elementwise ops, whose inputs match any float variables.
  Rule(std::string_view rule_name, const Variable& before, const Variable& after);
  Rule(std::string_view rule_name, std::string_view root_op, Attempt rule_attempt)
      : name(rule_name), op(root_op), attempt(std::move(rule_attempt)) {}

  std::string name;
  /// The name of the op that the rule is tried on.
  std::string op;
  Attempt attempt;
  /// The graph that the rule looks for, if the rule was made from two graphs.
  Variable pattern;
  /// A user's rule is tried on users' ops too, and a mistake in it is reported as the user's error.
  bool is_users = false;
};

class RuleSet {
 public:
  explicit RuleSet(std::vector<Rule> rules);
  RuleSet(std::initializer_list<Rule> rules) : RuleSet(std::vector(rules)) {}
  RuleSet(const RuleSet&) = delete;
  RuleSet& operator=(const RuleSet&) = delete;
  ~RuleSet() = default;

  const std::vector<Rule>& rules() const { return rules_; }

  /// Tries the enabled rules in order, and returns the replacement from the first that applies. The replacement has the
  /// variable's own origin. It is undefined if no rule applies.
  Variable apply(const Variable& variable, Matcher& matcher) const;

 private:
  std::vector<Rule> rules_;
  std::unordered_map<std::string_view, std::vector<const Rule*>> by_op_;
};

}  // namespace kroton
