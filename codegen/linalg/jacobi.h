#pragma once

// Jacobi's methods, which rotate pairs of columns until nothing is left to rotate. They need no branch but the one
// that ends them, so each lane can take a matrix of its own.

#include "codegen/linalg/blocks.h"

namespace kroton::codegen {

/// Makes a symmetric matrix diagonal, of which only the lower triangle is kept. Applies the rotations to the columns of
/// `vectors` too.
void diagonalize(MatrixCode& code, const Matrix& a, const Matrix& vectors);

}  // namespace kroton::codegen
