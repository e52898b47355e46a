#pragma once

// Activity analysis: which variables' derivatives depend on which, between some variables and some results.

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
  /// The given variables, and those whose tangents are built from theirs.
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
