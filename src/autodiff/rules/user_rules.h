#pragma once

// Derivatives by a user's rules, for `custom_grad` and `ExternalOp`.

#include <kroton/derivatives.h>

#include "ops/core/primitive.h"

namespace kroton {

/// A second base for an op with such rules. The lists of inputs are those of its node, or stand-ins for them.
class UserRules {
 public:
  UserRules() = default;
  UserRules(const UserRules&) = delete;
  UserRules& operator=(const UserRules&) = delete;
  virtual ~UserRules() = default;

  virtual bool has_gradient_rule() const = 0;
  virtual bool has_forward_rule() const = 0;
  /// A gradient for each input; those that are `wanted` are checked. One that is undefined or missing is zero.
  virtual Variables gradients(const Variables& inputs, const Variables& results, const Variables& cotangents,
                              const std::vector<bool>& wanted) const = 0;
  /// A checked tangent for each result, undefined for zero.
  virtual Variables tangents(const Variables& inputs, const Variables& results, const Variables& tangents) const = 0;

  /// What the rules give for absent elements is absent, as far as their graphs show which elements depend on which.
  std::vector<Derivative> pull_back_by_rule(const Pullback& pullback) const;
  /// Without a forward rule, the gradient's rule is transposed.
  std::vector<Derivative> push_forward_by_rule(const Pushforward& pushforward) const;
  /// `Cheaper` if both directions are sure to give the same Jacobian.
  Direction direction_through(const Apply& node) const;

 private:
  std::vector<Derivative> transposed_gradients(const Pushforward& pushforward) const;
};

/// Null unless the node's op has such rules.
inline const UserRules* rules_of(const Apply& node) { return dynamic_cast<const UserRules*>(&node.op()); }

/// A new input of the type of each variable.
Variables stand_ins_for(std::span<const Variable> variables);

}  // namespace kroton
