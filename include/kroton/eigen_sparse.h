#pragma once

// Eigen's sparse matrices as sparse tensors, and back. Opt-in: a program that includes this needs Eigen.

#include <kroton/errors.h>
#include <kroton/sparse.h>

#include <Eigen/SparseCore>

namespace kroton {

template <class T>
using EigenCompressedRows = Eigen::SparseMatrix<T, Eigen::RowMajor, std::int32_t>;

/// A copy of any sparse matrix or expression.
template <class Derived>
SparseTensor to_sparse_tensor(const Eigen::SparseMatrixBase<Derived>& matrix);

/// Views of the matrix's own arrays, which must outlive them. A matrix that is not compressed is copied.
template <Element T>
SparseTensor view_sparse(const EigenCompressedRows<T>& matrix) {
  if (!matrix.isCompressed()) return to_sparse_tensor(matrix);
  return {Tensor::view(matrix.outerIndexPtr(), {matrix.rows() + 1}),
          Tensor::view(matrix.innerIndexPtr(), {matrix.nonZeros()}),
          Tensor::view(matrix.valuePtr(), {matrix.nonZeros()}), matrix.cols()};
}
template <Element T>
void view_sparse(const EigenCompressedRows<T>&&) = delete;

template <class Derived>
SparseTensor to_sparse_tensor(const Eigen::SparseMatrixBase<Derived>& matrix) {
  EigenCompressedRows<typename Derived::Scalar> rows = matrix;
  rows.makeCompressed();
  const SparseTensor views = view_sparse(rows);
  return {views.row_starts.copy(), views.columns.copy(), views.values.copy(), views.column_count};
}

/// Eigen's view of the tensors, which must outlive it. Eigen needs the columns of each row to ascend, as they do in a
/// Jacobian or a Hessian. Anything else is a ValueError, and values that are not `T` are a TypeError.
template <Element T>
Eigen::Map<const EigenCompressedRows<T>> view_as_eigen(const SparseTensor& matrix) {
  const std::span starts = matrix.row_starts.data<std::int32_t>();
  const std::span columns = matrix.columns.data<std::int32_t>();
  bool is_valid = !starts.empty() && starts.front() == 0 && starts.back() == std::ssize(columns) &&
                  std::ssize(columns) == matrix.values.size() && std::ranges::is_sorted(starts);
  for (std::size_t row = 1; is_valid && row < starts.size(); ++row) {
    for (std::int32_t at = starts[row - 1]; at < starts[row]; ++at)
      is_valid =
          is_valid && columns[at] > (at > starts[row - 1] ? columns[at - 1] : -1) && columns[at] < matrix.column_count;
  }
  if (!is_valid)
    throw ValueError("view_as_eigen: the indices are not those of a matrix whose columns ascend in each row");
  return {matrix.row_count(), matrix.column_count, std::ssize(columns),
          starts.data(),      columns.data(),      matrix.values.data<T>().data()};
}
template <Element T>
void view_as_eigen(const SparseTensor&&) = delete;

}  // namespace kroton
