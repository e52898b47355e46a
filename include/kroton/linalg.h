#pragma once

// Linear algebra on the last two axes; any axes before them are a batch, and broadcast. Integers become float64.

#include <kroton/shaping.h>
#include <kroton/variable.h>

#include <optional>

namespace kroton {

/// The x for which a x = b. `b` is a vector if it has one axis. An exactly singular `a` is a ValueError.
Variable solve(const Operand& a, const Operand& b);

struct TriangleOption {
  /// Read the lower triangle. By default the upper triangle is read.
  bool lower = false;
};
/// Like `solve`, for a triangular `a`. The other triangle of `a` is not read.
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
/// The determinant as sign * exp(logabsdet). This form stays accurate where the determinant itself would overflow or
/// underflow.
SignAndLog slogdet(const Operand& a);

/// The lower Cholesky factor. Only the lower triangle of `a` is read. A matrix that is not positive definite is a
/// ValueError.
Variable cholesky(const Operand& a);

struct Eigenpairs {
  /// The eigenvalues, in ascending order.
  Variable values;
  /// The eigenvectors, one in each column. In each eigenvector, the element of largest magnitude is positive.
  Variable vectors;
};
/// The eigenvalues and eigenvectors of a symmetric matrix. Only the lower triangle of `a` is read.
Eigenpairs eigh(const Operand& a);

/// Swaps the last two axes.
Variable matrix_transpose(const Operand& a);
Variable trace(const Operand& a);
/// The diagonal of each matrix.
Variable diagonal(const Operand& a);
/// A vector's diagonal matrix, or a matrix's diagonal.
Variable diag(const Operand& x);
/// `tril` zeroes the elements above diagonal number `k`, and `triu` zeroes the elements below it.
Variable tril(const Operand& a, int k = 0);
Variable triu(const Operand& a, int k = 0);
/// The dtype is `floatX` by default.
Variable eye(const Operand& size, std::optional<DType> dtype = {});

}  // namespace kroton
