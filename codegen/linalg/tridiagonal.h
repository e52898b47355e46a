#pragma once

// The two halves of a large symmetric eigenproblem: reducing the matrix to a tridiagonal one, and solving that.

#include "codegen/linalg/householder.h"

namespace kroton::codegen {

struct Tridiagonal {
  Matrix diagonal;
  /// Element i joins rows i and i + 1. The last element is 0.
  Matrix off_diagonal;
};

/// Finds T and the reflections, with the product Q, for which Q T Q' is the matrix with its axes reversed. It reads the
/// lower triangle. The reflections' vectors are kept only if they are wanted.
Tridiagonal tridiagonalize(MatrixCode& code, const Matrix& symmetric, const Reflections& reflections,
                           bool wants_vectors);

/// Overwrites the diagonal with the eigenvalues, in no particular order, and returns the eigenvectors as columns.
Matrix divide_and_conquer(MatrixCode& code, const Tridiagonal& matrix);

}  // namespace kroton::codegen
