#pragma once

// Linear algebra on the last two axes; any axes before them are a batch, and broadcast. Integers become float64.

#include <kroton/shaping.h>
#include <kroton/variable.h>

#include <cstdint>
#include <functional>
#include <optional>

namespace kroton {

/// The x for which a x = b. `b` is a vector if it has one axis. A pivot of exactly 0 is a ValueError.
Variable solve(const Operand& a, const Operand& b);

struct TriangleOption {
  /// Read the lower triangle. By default the upper triangle is read.
  bool lower = false;
};
/// Like `solve`, for a triangular `a`. The other triangle of `a` is not read.
Variable solve_triangular(const Operand& a, const Operand& b, TriangleOption option = {});

/// The x for which l l' x = b, where `lower` is l. Only its lower triangle is read.
Variable cho_solve(const Operand& lower, const Operand& b);

struct CutoffOption {
  /// A singular value counts as 0 if it is at most this times the largest one. The default is the longer side of the
  /// matrix times the dtype's epsilon.
  std::optional<double> cutoff{};
};
/// The x of least norm among those that minimise the norm of a x - b. `a` may have any shape and any rank.
Variable lstsq(const Operand& a, const Operand& b, CutoffOption option = {});

Variable inv(const Operand& a);
/// The pseudoinverse.
Variable pinv(const Operand& a, CutoffOption option = {});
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

/// The result of an op that does not throw for a matrix that it cannot handle.
struct Attempt {
  /// NaN for each matrix that has failed.
  Variable value;
  /// A bool for each matrix of `a`. It is false for a matrix with a NaN too.
  Variable ok;
};
Attempt try_cholesky(const Operand& a);
Attempt try_solve(const Operand& a, const Operand& b);

struct LuFactors {
  /// Row i of `lower` times `upper` is row `order[i]` of the matrix.
  Variable order;
  /// It has ones on its diagonal.
  Variable lower;
  Variable upper;
};
/// The factors of a square matrix, with partial pivoting. A singular matrix is no error.
LuFactors lu(const Operand& a);

// For a matrix of m rows and n columns, k is the smaller of m and n.

struct QrFactors {
  /// m by k, with orthonormal columns.
  Variable q;
  /// k by n and upper triangular, with no negative number on its diagonal.
  Variable r;
};
QrFactors qr(const Operand& a);

struct SingularDecomposition {
  /// m by k, with the left singular vectors as its columns.
  Variable u;
  /// The k singular values, in descending order.
  Variable s;
  /// k by n, with the right singular vectors as its rows.
  Variable vt;
};
/// The element of largest magnitude is positive in each right vector, or in each left vector if the matrix is wide.
SingularDecomposition svd(const Operand& a);

struct Eigenpairs {
  /// The eigenvalues, in ascending order.
  Variable values;
  /// The eigenvectors, one in each column. In each eigenvector, the element of largest magnitude is positive.
  Variable vectors;
};
/// The eigenvalues and eigenvectors of a symmetric matrix. Only the lower triangle of `a` is read.
Eigenpairs eigh(const Operand& a);

/// The symmetric matrix with the eigenvectors of `a`, and with `f` of its eigenvalues. `f` must work element by
/// element. Only the lower triangle of `a` is read. The first and second derivatives are right even where eigenvalues
/// repeat. A third derivative is a GradientError.
Variable symmetric_function(const Operand& a, const std::function<Variable(const Variable&)>& f);
/// An eigenvalue that is negative only by rounding counts as 0.
Variable symmetric_sqrt(const Operand& a);
Variable symmetric_log(const Operand& a);

/// The matrix exponential.
Variable expm(const Operand& a);
/// A negative exponent takes a power of `inv(a)`.
Variable matrix_power(const Operand& a, std::int64_t exponent);
/// The Kronecker product of tensors of any ranks, as in NumPy. It has no batch axes.
Variable kron(const Operand& a, const Operand& b);
/// The cross product along the last axis, which must have 3 elements.
Variable cross(const Operand& a, const Operand& b);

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
