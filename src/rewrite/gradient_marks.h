#pragma once

// A gradient that goes through a stable form skips some of the user's variables, so replacing one of them afterwards
// would silently leave the gradient as it was. The gradient carries a mark that names them.

#include "graph/traversal.h"

namespace kroton {

/// `cotangent`, marked as having skipped some variables.
Variable mark_skipped(const Variable& cotangent, std::span<const Variable> skipped);

/// The variables that a mark names; none for any other variable.
std::span<const Variable> skipped_by(const Variable& variable);

/// A GraphError if `roots` depend on a gradient that skipped one of the replaced variables.
void check_replaceable(std::span<const Variable> roots, const VariableMap<Variable>& replaced);

/// What is under a mark, a `stop_gradient` or a `custom_grad`, which mean nothing once no more derivatives will be
/// taken. Undefined for any other variable.
Variable unmarked(const Variable& variable);

}  // namespace kroton
