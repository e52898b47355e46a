#pragma once

// Sparse matrices in compressed rows, and Jacobians and Hessians in that form.

#include <kroton/derivatives.h>
#include <kroton/tensor.h>

#include <cstdint>
#include <optional>
#include <string>

namespace kroton {

/// The numbers of a sparse matrix. Row `i` has the entries from `row_starts[i]` up to `row_starts[i + 1]`, and each
/// entry has a column and a value. The indices are int32.
struct SparseTensor {
  Tensor row_starts;
  Tensor columns;
  Tensor values;
  std::int64_t column_count = 0;

  std::int64_t row_count() const { return row_starts.size() - 1; }
};

/// The same in a graph: three vectors and an integer scalar. The columns of a row may be in any order, and entries in
/// one place add up. A call that meets indices which describe no matrix throws a ValueError.
struct SparseMatrix {
  Variable row_starts;
  Variable columns;
  Variable values;
  Variable column_count;

  Variable row_count() const;
  /// A matrix with the same pattern, as in `a.with_values(2 * a.values)`.
  SparseMatrix with_values(const Variable& others) const { return {row_starts, columns, others, column_count}; }
};

/// A matrix whose four members are new inputs.
SparseMatrix sparse_matrix(const std::string& name, std::optional<DType> dtype = {});
SparseMatrix constant(const SparseTensor& matrix);

/// The product with a dense vector or matrix. It has derivatives in the values and in the dense operand.
Variable dot(const SparseMatrix& a, const Operand& b);
Variable dot(const Operand& a, const SparseMatrix& b);
/// The columns of each of the result's rows ascend.
SparseMatrix transpose(const SparseMatrix& a, Location where = Location::current());
Variable to_dense(const SparseMatrix& a, Location where = Location::current());
/// The elements that are not 0, in row-major order.
SparseMatrix to_sparse(const Operand& dense);

/// Which elements of `y` may change with which elements of `wrt`. It has a row for each element of `y`, and a column
/// for each element of each variable in `wrt`, all in row-major order. Its values are bools, and all true.
///
/// The pattern may hold an entry that is always 0, and never lacks one that is not. The extents of `y` and of `wrt`
/// must follow from the inputs' types and the present shapes of the shared variables.
SparseTensor jacobian_sparsity(const Operand& y, const Variables& wrt, const JacobianOptions& options = {});
SparseTensor hessian_sparsity(const Operand& cost, const Variables& wrt, const JacobianOptions& options = {});

/// The Jacobian at the entries of that pattern. Only its values depend on anything. They take a few products with the
/// Jacobian, and not one for each row or column.
SparseMatrix sparse_jacobian(const Operand& y, const Variables& wrt, const JacobianOptions& options = {});
/// The Hessian of a scalar, with both triangles.
SparseMatrix sparse_hessian(const Operand& cost, const Variables& wrt, const JacobianOptions& options = {});

}  // namespace kroton
