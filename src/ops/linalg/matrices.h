#pragma once

// Small helpers for ops on matrices and on batches of matrices.

#include <kroton/variable.h>

namespace kroton {

/// Throws a ShapeError unless the variable has at least two axes.
void require_matrices(const Variable& a);

/// Whether each element of a matrix lies on its diagonal, as a matrix of bools.
Variable on_diagonal(const Variable& a);

}  // namespace kroton
