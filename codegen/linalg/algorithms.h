#pragma once

// The algorithms that a procedure can run, with their inputs and results. For a matrix of m rows and n columns, k is
// the smaller of the two.

#include "codegen/ir/procedure.h"
#include "codegen/schedule/schedule.h"

namespace kroton::codegen {

/// Chooses the procedure's `lanes` and `batch_stride`.
void choose_layout(Procedure& procedure, const Target& target, const Estimator& estimate);
void schedule_procedure(const Procedure& procedure, const ScheduleContext& context);

namespace algorithms {

/// From the lower triangle of a matrix to its lower Cholesky factor. If the matrix is not positive definite, some
/// element of the factor's diagonal is 0 or negative.
extern const Algorithm cholesky;

/// LU with partial pivoting. It gives both factors in one matrix, the row of the input that each row comes from, and
/// the pivots. A pivot is negated if its step exchanged two rows, and all are NaN if the last one is.
extern const Algorithm lu;

/// From a triangular matrix, its diagonal and some right-hand sides to the solutions. Of the matrix, only the elements
/// below or above the diagonal are used.
extern const Algorithm forward_substitution;
extern const Algorithm back_substitution;

/// The product of a vector's elements, which overflows or underflows only if the result does.
extern const Algorithm wide_product;

/// From a matrix of any rank, and a bool that says whether they are wanted, to its cofactors. It is slow.
extern const Algorithm cofactors;

/// From the values, the row starts and the columns of a sparse matrix, and a dense matrix, to their product.
extern const Algorithm sparse_product;

// The remaining algorithms square the elements, so the largest magnitude must be near 1, or 0. For `qr` that goes for
// each column.

/// Gives Q (m by k) and R (k by n), with no negative number on R's diagonal.
extern const Algorithm qr;

/// From the lower triangle of a finite matrix to its ascending eigenvalues, and its eigenvectors as columns. The
/// largest element of each vector is positive.
extern const Algorithm eigh;

/// From finite W (m by k) and V (k by k) to the transposes of W J and V J. J is orthogonal, makes the columns of W J
/// orthogonal, and sorts them by descending length. The largest element of each column of V J is positive.
extern const Algorithm orthogonalize;
/// The same, if the columns of W are those of a matrix times the eigenvectors of its Gram matrix, from the largest
/// eigenvalue down. The long columns are then orthogonal enough already.
extern const Algorithm orthogonalize_short_columns;

}  // namespace algorithms
}  // namespace kroton::codegen
