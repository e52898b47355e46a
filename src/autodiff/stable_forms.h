#pragma once

#include <span>
#include <vector>

#include "graph/traversal.h"
#include "rewrite/rewrite_control.h"

namespace kroton {

/// For each variable of a graph that a stabilising rule matches, the form to differentiate in its place.
/// The user's graph is not rebuilt, so that a gradient refers to the user's own variables.
class StableForms {
 public:
  struct Form {
    Variable value;
    /// The variables between the original and the inputs of its form, and marks for what their own forms skip.
    std::vector<Variable> skipped;
    /// Whether it is computed at elements that the original never picked, whose slopes must not count.
    bool masks = false;
  };

  /// No form skips a variable in `opaque`. If an earlier gradient among the roots did, that is a GradientError.
  StableForms(std::span<const Variable> roots, VariableSet opaque);

  /// Takes in further roots, and returns the variables that are new.
  std::vector<Variable> visit(std::span<const Variable> roots);
  /// From each variable to its form.
  Detour detour() const;

  /// Null if the variable is stable as it is.
  const Form* find(const Variable& variable) const;
  /// Whether the variable is one that a form has brought in.
  bool is_part_of_form(const Variable& variable) const { return parts_.contains(variable); }
  /// Whether the roots hold a `mark_replaced`.
  bool has_replacements() const { return has_replacements_; }
  /// Whether the roots depend on the variable.
  bool reaches(const Variable& variable) const { return visited_.contains(variable); }

 private:
  Variable sight_of(Variable variable) const;

  RewriteControl control_{config()};
  VariableSet opaque_;
  VariableSet visited_;
  VariableMap<Form> forms_;
  VariableSet parts_;
  bool has_replacements_ = false;
};

}  // namespace kroton
