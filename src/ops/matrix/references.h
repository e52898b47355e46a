#pragma once

// The reference evaluator's factorisations of one row-major float64 matrix, through Eigen. Each function fills the
// results of the op that it is named after. A NaN in the matrix gives NaN in the results.

#include <cstdint>
#include <span>

#include "ops/matrix/matrices.h"

namespace kroton::dense {

struct View {
  const double* data;
  std::int64_t rows;
  std::int64_t columns;
};
using Results = std::span<double* const>;

/// Overwrites the `columns` right-hand sides with the solutions.
void solve(View a, Part part, bool transposes, double* b, std::int64_t columns);
/// If `a` is not positive definite, the factor's first element is 0.
void cholesky(View a, Results results);
void lu(View a, Results results);
void det(View a, Results results);
void det_sign(View a, Results results);
void logabsdet(View a, Results results);
void cofactors(View a, Results results);
void eigh(View a, Results results);
void qr(View a, Results results);
void svd(View a, Results results);

}  // namespace kroton::dense
