#pragma once

#include <kroton/variable.h>

namespace kroton {

/// A ShapeError unless the variable has the two axes of a matrix.
void require_matrices(const Variable& a);

/// Whether each element of a matrix lies on its diagonal, as a matrix of bools.
Variable on_diagonal(const Variable& a);

}  // namespace kroton
