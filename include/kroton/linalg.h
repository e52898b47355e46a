#pragma once

// Linear algebra on the last two axes; any axes before them are a batch, and broadcast. Integers become float64.

#include <kroton/shaping.h>
#include <kroton/variable.h>

#include <optional>

namespace kroton {

/// The x for which a x = b. `b` is a vector if it has one axis. An exactly singular `a` is a ValueError.
Variable solve(const Operand& a, const Operand& b);

struct TriangleOption {
  /// Read the lower triangle, and not the upper.
  bool lower = false;
};
/// The same for a triangular `a`, whose other triangle is not read.
Variable solve_triangular(const Operand& a, const Operand& b, TriangleOption option = {});

Variable inv(const Operand& a);
Variable det(const Operand& a);
/// log |det a|, without overflow.
Variable logabsdet(const Operand& a);

struct SignAndLog {
  /// -1 or 1, or 0 for a singular matrix.
  Variable sign;
  Variable logabsdet;
};
/// The determinant as sign * exp(logabsdet), which holds where the determinant itself overflows or underflows.
SignAndLog slogdet(const Operand& a);

/// The lower factor, from the lower triangle alone. A matrix that is not positive definite is a ValueError.
Variable cholesky(const Operand& a);

struct Eigenpairs {
  /// Ascending.
  Variable values;
  /// In columns, each with its largest element positive.
  Variable vectors;
};
/// Of a symmetric matrix, from its lower triangle alone.
Eigenpairs eigh(const Operand& a);

/// Swaps the last two axes.
Variable matrix_transpose(const Operand& a);
Variable trace(const Operand& a);
/// The diagonal of each matrix.
Variable diagonal(const Operand& a);
/// A vector's diagonal matrix, or a matrix's diagonal.
Variable diag(const Operand& x);
/// Zeros above, or below, diagonal number `k`.
Variable tril(const Operand& a, int k = 0);
Variable triu(const Operand& a, int k = 0);
/// The dtype is `floatX` by default.
Variable eye(const Operand& size, std::optional<DType> dtype = {});

}  // namespace kroton
