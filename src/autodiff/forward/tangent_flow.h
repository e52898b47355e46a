#pragma once

// Activity analysis for forward mode: finds the variables that need a tangent, and which tangents each is built from.

#include <span>
#include <vector>

#include "autodiff/stable_forms.h"

namespace kroton {

class TangentFlow {
 public:
  TangentFlow(std::span<const Variable> roots, const StableForms& forms, std::span<const Variable> wrt);

  const std::vector<Variable>& roots() const { return roots_; }
  /// Every variable that the roots depend on, each after its inputs.
  const std::vector<Variable>& order() const { return order_; }
  /// The variables that lie on a path from one of `wrt` to a root.
  const VariableSet& active() const { return active_; }
  /// The variables whose tangents this variable's tangent is built from.
  std::span<const Variable> sources_of(const Variable& variable) const;
  /// The given variables, and every variable whose tangent depends on their tangents.
  VariableSet downstream_of(std::span<const Variable> variables) const;

 private:
  void link_all(const StableForms& forms);
  void link(const Variable& source, const Variable& user);

  std::vector<Variable> roots_;
  std::vector<Variable> order_;
  VariableMap<std::vector<Variable>> sources_;
  VariableMap<std::vector<Variable>> users_;
  VariableSet active_;
};

}  // namespace kroton
