#pragma once

// Derivatives by the implicit function theorem. If F(x, p) is 0 at the solution, and M is -dF/dx, then M dx = (dF/dp)
// dp. The rules are ordinary graph in the solution itself, so they can be differentiated again.

#include "solvers/iteration.h"

namespace kroton {

/// Solves a linear system, given the function that multiplies by its matrix. Its result must have derivatives too.
/// `captured` is p.
using LinearSolver =
    std::function<Variable(const VectorFunction& times, const Variable& right_side, const Variables& captured)>;

/// The attempt with those derivatives. `residual` is F, with x as its first parameter and p as what it has captured.
Attempt with_implicit_derivatives(const Attempt& attempt, const Closure& residual, const LinearSolver& solver,
                                  OnFailure policy, std::string message);

}  // namespace kroton
