#pragma once

// Reverse mode and forward mode, from which every derivative is built, and the checks that both modes make.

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

/// `Final` gradients go to the user. `Intermediate` gradients will be multiplied by further slopes, so they keep their
/// masks.
enum class Gradients : std::uint8_t { Final, Intermediate };

/// Reverse mode. Returns a gradient for each of `wrt`. A gradient is undefined if nothing reaches it and the options
/// allow that.
std::vector<Derivative> pull_back(std::span<const Seed> seeds, const Variables& wrt, const GradOptions& options,
                                  Gradients kind = Gradients::Final);
/// Forward mode. Returns a tangent for each of `results`. A tangent is undefined if nothing reaches it.
std::vector<Derivative> push_forward(std::span<const Seed> seeds, const Variables& results, Policy disconnected_inputs);

/// `push_forward` for a user: each tangent has its result's shape, and no absent element.
std::vector<Variable> tangents_of(const Variables& ys, std::span<const Seed> seeds, Policy disconnected);

/// The variables that a derivative of the results with respect to `wrt` passes through.
VariableSet variables_between(std::span<const Variable> results, const Variables& wrt);

/// Whether the variable is a step, a state or a row of a loop whose body contains one of the roots. A derivative taken
/// inside that body treats such a variable as *given*, which means that it depends on nothing.
bool is_given(const Variable& variable, std::span<const Variable> roots);

Variables floats_among(Variables variables);
void require_float(const Variable& variable);
/// Checks the dtype and shape of a user's tangent or cotangent for `variable`. `role` is as for `conform`.
Variable conform_derivative(const Variable& derivative, const Variable& variable, std::string_view role);

}  // namespace kroton
