#pragma once

#include <functional>
#include <string>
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

  std::string name;
  /// The name of the op that it is tried on.
  std::string op;
  Attempt attempt;
  /// The graph that it looks for, if it was made from one.
  Variable pattern;
  /// A user's rule is tried on users' ops too, and its mistakes are not Kroton's.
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

  /// The replacement that the first enabled rule to apply gives, built at the variable's own origin; undefined if none
  /// does.
  Variable apply(const Variable& variable, Matcher& matcher) const;

 private:
  std::vector<Rule> rules_;
  std::unordered_map<std::string_view, std::vector<const Rule*>> by_op_;
};

}  // namespace kroton
