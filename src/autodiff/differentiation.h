#pragma once

// The two modes of differentiation, which every derivative is made from, and the checks that they share.

#include <kroton/grad.h>

#include <span>

#include "graph/traversal.h"
#include "ops/core/derivative.h"

namespace kroton {

/// A variable and its cotangent, or its tangent. The derivative is not itself differentiated.
struct Seed {
  Variable variable;
  Derivative derivative;
};

/// Whether the gradients are the user's to see, or will be multiplied by further slopes and so keep their masks.
enum class Gradients : std::uint8_t { Final, Intermediate };

/// Reverse mode: a gradient for each of `wrt`, undefined if nothing reaches it and the options allow that.
std::vector<Derivative> pull_back(std::span<const Seed> seeds, const Variables& wrt, const GradOptions& options,
                                  Gradients kind = Gradients::Final);
/// Forward mode: a tangent for each of `results`, undefined if nothing reaches it.
std::vector<Derivative> push_forward(std::span<const Seed> seeds, const Variables& results, Policy disconnected_inputs);

/// The variables that a derivative of the results with respect to `wrt` passes through.
VariableSet variables_between(std::span<const Variable> results, const Variables& wrt);

/// Whether the variable is a step, a state or a row of a loop whose body holds one of the roots. To a derivative taken
/// there it is given, and depends on nothing.
bool is_given(const Variable& variable, std::span<const Variable> roots);

void require_float(const Variable& variable);
/// A user's tangent or cotangent for `variable`, checked for its dtype and shape. `role` is as for `conform`.
Variable conform_derivative(const Variable& derivative, const Variable& variable, std::string_view role);

}  // namespace kroton
