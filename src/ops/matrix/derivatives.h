#pragma once

// The derivatives of the factorisations, in reverse and in forward mode.

#include "ops/core/primitive.h"
#include "ops/matrix/factorizations.h"

namespace kroton {

Derivative cholesky_gradient(const Pullback& pullback);
Derivative cofactors_gradient(const Pullback& pullback);
Derivative det_gradient(const Pullback& pullback);
Derivative eigh_gradient(const Pullback& pullback);
Derivative logabsdet_gradient(const Pullback& pullback);
Derivative lu_gradient(const Pullback& pullback);
Derivative pinv_gradient(const Pullback& pullback);
Derivative qr_gradient(const Pullback& pullback);
Derivative svd_gradient(const Pullback& pullback);
std::vector<Derivative> solve_gradients(const Pullback& pullback, const SolveOptions& options);

std::vector<Derivative> cholesky_tangents(const Pushforward& pushforward);
std::vector<Derivative> cofactors_tangents(const Pushforward& pushforward);
std::vector<Derivative> det_tangents(const Pushforward& pushforward);
std::vector<Derivative> eigh_tangents(const Pushforward& pushforward);
std::vector<Derivative> logabsdet_tangents(const Pushforward& pushforward);
std::vector<Derivative> lu_tangents(const Pushforward& pushforward);
std::vector<Derivative> pinv_tangents(const Pushforward& pushforward);
std::vector<Derivative> qr_tangents(const Pushforward& pushforward);
std::vector<Derivative> svd_tangents(const Pushforward& pushforward);
Derivative solve_tangent(const Pushforward& pushforward, const SolveOptions& options);

}  // namespace kroton
