#pragma once

// Differentiates an op by rules that the user has written, for `custom_grad` and `ExternalOp`.

#include <kroton/derivatives.h>

#include "ops/core/primitive.h"

namespace kroton {

/// A second base class for an op that has such rules. `inputs` are the inputs of the op's node, or placeholders for
/// them.
class UserRules {
 public:
  UserRules() = default;
  UserRules(const UserRules&) = delete;
  UserRules& operator=(const UserRules&) = delete;
  virtual ~UserRules() = default;

  virtual bool has_gradient_rule() const = 0;
  virtual bool has_forward_rule() const = 0;
  /// A gradient for each input. The gradients that are `wanted` are checked. An undefined or missing gradient is zero.
  virtual Variables gradients(const Variables& inputs, const Variables& results, const Variables& cotangents,
                              const std::vector<bool>& wanted) const = 0;
  /// A checked tangent for each result. An undefined tangent is zero.
  /// `varies` says which inputs have a tangent.
  virtual Variables tangents(const Variables& inputs, const Variables& results, const Variables& tangents,
                             const std::vector<bool>& varies) const = 0;
  /// Whether the rules are Kroton's own. They are then linear, and they take and give masked derivatives.
  virtual bool are_built_in() const { return false; }

  /// An element that a rule computes from absent elements is absent too, as far as the rule's graph shows which
  /// elements depend on which.
  std::vector<Derivative> pull_back_by_rule(const Pullback& pullback) const;
  /// If there is no forward rule, this transposes the gradient rule.
  std::vector<Derivative> push_forward_by_rule(const Pushforward& pushforward) const;
  /// The direction that a Jacobian must take through the node, or `Cheaper` if both are sure to give the same result.
  Direction direction_through(const Apply& node) const;

 private:
  std::vector<Derivative> transposed_gradients(const Pushforward& pushforward) const;
};

/// Null unless the node's op has such rules.
inline const UserRules* rules_of(const Apply& node) { return dynamic_cast<const UserRules*>(&node.op()); }

/// A new input of the type of each variable.
Variables placeholders_for(std::span<const Variable> variables);

}  // namespace kroton
