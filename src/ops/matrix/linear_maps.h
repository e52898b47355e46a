#pragma once

// What the derivatives of the matrix ops have in common: linear maps of derivatives that may have absent elements.

#include <kroton/linalg.h>
#include <kroton/reductions.h>

#include "ops/core/derivative.h"
#include "ops/matrix/matrices.h"

namespace kroton {

using LinearMap = std::function<Variable(const Variable&)>;

inline Variable transposed(const Variable& a) { return matrix_transpose(a); }
inline Derivative transposed(const Derivative& a) { return a.with_value(matrix_transpose(a.value)); }

/// Applies a linear map that mixes the elements along `axes`. A result is absent if all the mixed elements are absent.
inline Derivative mixed_along(const Axes& axes, const Derivative& a, const LinearMap& map) {
  if (!a.defined()) return a;
  const Derivative result{map(a.value)};
  return a.is_masked() ? only_where(any(!is_absent(a.value), {axes, true}), result, a.masking) : result;
}
inline Derivative by_matrices(const Derivative& a, const LinearMap& map) { return mixed_along({-2, -1}, a, map); }
inline Derivative by_columns(const Derivative& a, const LinearMap& map) { return mixed_along(-2, a, map); }

/// Leaves out the elements that lie outside the triangle that `part` names.
Derivative within(Part part, const Derivative& a);

/// The transpose of the map `from_lower_triangle`.
inline Variable onto_lower_triangle(const Variable& a) { return tril(a) + tril(transposed(a), -1); }

}  // namespace kroton
