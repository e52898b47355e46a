// Diagonals and triangles.

#include "ops/linalg/matrices.h"

#include <kroton/indexing.h>
#include <kroton/linalg.h>
#include <kroton/reductions.h>

#include "graph/diagnostics.h"
#include "graph/site.h"
#include "ops/core/axes.h"
#include "ops/elementwise/scalar_op.h"
#include "ops/shape/shape_ops.h"

namespace kroton {
namespace {

/// For each element, the number of its diagonal: 0 for the main one, and positive above it.
Variable diagonal_numbers(const Variable& a) {
  require_matrices(a);
  return positions_along(a, a.ndim() - 1) - positions_along(a, a.ndim() - 2);
}

/// Uses `where`, so that not even a NaN among the dropped elements reaches a derivative.
Variable kept_where(const Variable& is_kept, const Variable& a) { return where(is_kept, a, cast(0, a.dtype())); }

}  // namespace

void require_matrices(const Variable& a) {
  if (a.ndim() < 2) reject<ShapeError>("{} is not a matrix", a);
}

Variable on_diagonal(const Variable& a) { return diagonal_numbers(a) == 0; }

Variable matrix_transpose(const Operand& a) {
  const Site site(a, "matrix_transpose");
  require_matrices(a);
  std::vector<int> axes = all_axes(a.ndim());
  std::swap(axes[a.ndim() - 2], axes.back());
  return transpose(a, axes);
}

Variable diagonal(const Operand& a) {
  const Site site(a, "diagonal");
  require_matrices(a);
  const Variable positions = arange(minimum(shape(a, -2), shape(a, -1)));
  return subtensor(a, {ellipsis, positions, positions});
}

Variable trace(const Operand& a) {
  const Site site(a, "trace");
  return sum(diagonal(a), {.axis = -1});
}

Variable diag(const Operand& x) {
  const Site site(x, "diag");
  if (x.ndim() == 2) return diagonal(x);
  if (x.ndim() != 1) reject<ShapeError>("{} is neither a vector nor a matrix", x);
  return select(eye(shape(x, 0), DType::Bool), x, cast(0, x.dtype()));
}

Variable tril(const Operand& a, int k) {
  const Site site(a, "tril");
  return kept_where(diagonal_numbers(a) <= k, a);
}

Variable triu(const Operand& a, int k) {
  const Site site(a, "triu");
  return kept_where(diagonal_numbers(a) >= k, a);
}

Variable eye(const Operand& size, std::optional<DType> dtype) {
  const Site site(size, "eye");
  return cast(on_diagonal(zeros({size, size}, DType::Bool)), dtype ? *dtype : config().floatX);
}

}  // namespace kroton
