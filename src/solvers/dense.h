#pragma once

// Dense linear algebra on unknowns of any shape.

#include <kroton/derivatives.h>
#include <kroton/elementwise.h>

#include "ops/matrix/factorizations.h"

namespace kroton {

/// The Jacobian of a value that has the shape of `x`. It is a matrix, or a scalar if `x` is one.
inline Variable square_jacobian(const Variable& value, const Variable& x) {
  const Variable slopes = jacobian(value, x, {.disconnected_inputs = Policy::Ignore});
  return x.ndim() < 2 ? slopes : reshape(slopes, {size(x), size(x)});
}

/// It gives infinities or NaN for a singular matrix.
inline Variable divided_by_matrix(const Variable& b, const Variable& matrix) {
  if (b.ndim() == 0) return b / matrix;
  return reshape(unchecked_solve(matrix, expand_dims(flatten(b), 1), Part::Whole), shape(b));
}

}  // namespace kroton
