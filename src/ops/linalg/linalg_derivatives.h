#pragma once

// The derivatives of the factorisations, in reverse and in forward mode.

#include "ops/core/primitive.h"
#include "ops/linalg/factorizations.h"

namespace kroton {

// The derivatives use these two ops of linalg.cpp, as well as the public ops.
Variable solve_matrices(const Variable& a, const Variable& b, dense::Part part);
Variable cofactors(const Variable& a);

Derivative cholesky_gradient(const Pullback& pullback);
Derivative cofactors_gradient(const Pullback& pullback);
Derivative det_gradient(const Pullback& pullback);
Derivative eigh_gradient(const Pullback& pullback);
Derivative logabsdet_gradient(const Pullback& pullback);
std::vector<Derivative> solve_gradients(const Pullback& pullback, dense::Part part);

std::vector<Derivative> cholesky_tangents(const Pushforward& pushforward);
std::vector<Derivative> cofactors_tangents(const Pushforward& pushforward);
std::vector<Derivative> det_tangents(const Pushforward& pushforward);
std::vector<Derivative> eigh_tangents(const Pushforward& pushforward);
std::vector<Derivative> logabsdet_tangents(const Pushforward& pushforward);
Derivative solve_tangent(const Pushforward& pushforward, dense::Part part);

}  // namespace kroton
