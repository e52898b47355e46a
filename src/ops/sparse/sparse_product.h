#pragma once

// The primitive behind a product with a sparse matrix.

#include <kroton/sparse.h>

namespace kroton {

/// The row of each entry.
Variable rows_of_entries(const SparseMatrix& a);

/// `a` must have checked indices, and values of the dtype of `b`, which is a matrix with a row for each of its columns.
Variable sparse_product(const SparseMatrix& a, const Variable& b);

}  // namespace kroton
