#pragma once

// A gradient that goes through a stable form skips some of the user's variables. Replacing a skipped variable
// afterwards would silently leave the gradient unchanged. So the gradient carries a mark that names the skipped
// variables, and replacing one of them is an error.

#include "graph/traversal.h"

namespace kroton {

/// `cotangent`, marked as having skipped some variables.
Variable mark_skipped(const Variable& cotangent, std::span<const Variable> skipped);

/// The variables that a mark names; none for any other variable.
std::span<const Variable> skipped_by(const Variable& variable);

/// Throws a GraphError if `roots` depend on a gradient that skipped one of the replaced variables.
void check_replaceable(std::span<const Variable> roots, const VariableMap<Variable>& replaced);

/// If the variable is a mark, a `stop_gradient` or a `custom_grad`, the variable beneath it. Otherwise undefined. Those
/// ops mean nothing once no more derivatives will be taken.
Variable unmarked(const Variable& variable);

}  // namespace kroton
