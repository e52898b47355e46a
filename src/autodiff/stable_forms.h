#pragma once

// Finds the numerically stable form of each variable that has one, so that derivatives go through the stable form.

#include <span>
#include <vector>

#include "graph/traversal.h"
#include "rewrite/rewrite_control.h"

namespace kroton {

/// For each variable of a graph that a stabilising rule matches, holds the form to differentiate in its place.
/// The user's graph is not rebuilt, so that a gradient refers to the user's own variables.
class StableForms {
 public:
  struct Form {
    Variable value;
    /// The variables between the original and the inputs of its form. If one of them has a form of its own, this also
    /// holds a mark that names what that form skips.
    std::vector<Variable> skipped;
    /// Whether the form computes elements that the original never picked. The slopes of those elements must not count.
    bool masks = false;
  };

  /// No form may skip a variable in `opaque`. If an earlier gradient under the roots has skipped one, this throws a
  /// GradientError.
  StableForms(std::span<const Variable> roots, VariableSet opaque);

  /// Adds further roots, and returns the variables that had not been visited before.
  std::vector<Variable> visit(std::span<const Variable> roots);
  /// A detour from each variable to its form.
  Detour detour() const;

  /// Null if the variable is stable as it is.
  const Form* find(const Variable& variable) const;
  /// Whether the variable belongs to a form and not to the user's graph.
  bool is_part_of_form(const Variable& variable) const { return parts_.contains(variable); }
  /// Whether the roots depend on a node made by `mark_replaced`.
  bool has_replacements() const { return has_replacements_; }
  /// Whether the roots depend on the variable.
  bool reaches(const Variable& variable) const { return visited_.contains(variable); }

 private:
  /// What a rule sees in place of the variable: see `Matcher::Sight`.
  Variable sight_of(Variable variable) const;

  RewriteControl control_{config()};
  VariableSet opaque_;
  VariableSet visited_;
  VariableMap<Form> forms_;
  VariableSet parts_;
  bool has_replacements_ = false;
};

}  // namespace kroton
