#pragma once

#include <functional>

#include "graph/traversal.h"

namespace kroton {

/// Copies graphs with some variables replaced. A node that nothing below has changed is kept, not copied, and each is
/// visited once over the object's life.
class Substitution {
 public:
  /// Has the last word on each variable, once its inputs are final. It may use the substitution itself.
  using Finish = std::function<Variable(const Variable&)>;

  /// The replacements are taken as they are, not searched for further replacements.
  /// The end of a detour is searched, unless it is the variable itself, which is then kept.
  explicit Substitution(VariableMap<Variable> replacements, Finish finish = {}, Detour detour = {})
      : results_(std::move(replacements)), finish_(std::move(finish)), detour_(std::move(detour)) {}

  Variable operator()(const Variable& root);
  std::vector<Variable> operator()(std::span<const Variable> roots);

  bool has_met(const Variable& variable) const { return results_.contains(variable); }
  /// Declares a variable final, should a later walk meet it.
  void keep(const Variable& variable) { results_.emplace(variable, variable); }

 private:
  void rebuild(const Apply& node);

  VariableMap<Variable> results_;
  Finish finish_;
  Detour detour_;
};

}  // namespace kroton
