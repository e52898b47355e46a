#pragma once

// The operations on blocks of a matrix that several algorithms have in common.

#include "codegen/linalg/matrix_code.h"

namespace kroton::codegen {

/// Whether the elements of a row are neighbours in memory.
bool has_contiguous_rows(const Matrix& matrix);

Matrix identity_like(const MatrixCode& code, const Matrix& matrix);
Matrix zeros_like(const MatrixCode& code, const Matrix& matrix);

/// Copies as many elements as `to` has.
void copy(MatrixCode& code, const Matrix& to, const Matrix& from);
/// A copy in scratch memory, in which the elements of a column are neighbours.
Matrix copy_by_columns(MatrixCode& code, const Matrix& from);
/// Each lane may have its own `other` row, which must not come before `row`.
void exchange_rows(MatrixCode& code, const Matrix& matrix, Scalar row, Scalar other);

/// Sets `order` to the positions of the keys in stable ascending order.
void sort_positions(MatrixCode& code, const Matrix& order, const Matrix& keys);
/// The sign of a vector's first element of the largest magnitude.
Scalar sign_of_largest(MatrixCode& code, const Matrix& vector);

/// A matrix in scratch memory, cut into *panels* of `MatrixCode::block` columns. Each panel is row-major and
/// contiguous, which is how a register tile wants either of its operands. So a blocked algorithm never packs.
class Panels {
 public:
  Panels(MatrixCode& code, Scalar rows, Scalar columns);

  Scalar count() const { return ceil_div(columns_, block_); }
  /// The last panel may have fewer columns, but there is room for a whole block.
  Matrix operator[](Scalar number) const;
  /// The columns of a matrix that correspond to a panel.
  Matrix part_of(const Matrix& whole, Scalar number) const;

 private:
  int block_;
  Scalar rows_;
  Scalar columns_;
  Matrix memory_;
};

// The rest works on whole blocks of columns, so `to`, `right` and `x` must be rows of a panel or of other scratch
// memory.

/// Zeroes the rows from `first` on, with their padding.
void clear_rows(MatrixCode& code, const Matrix& to, ScalarOrNumber first = 0);
/// Copies, and fills the padding with zeros. Stray bits there could be denormals, which are slow.
void fill_panel(MatrixCode& code, const Matrix& to, const Matrix& from);

enum class Update : std::uint8_t { Add, Subtract };
/// Updates `to` by the product. It goes on to a multiple of `MatrixCode::row_multiple` rows of `to` and `left`.
void multiply(MatrixCode& code, Update update, const Matrix& to, const Matrix& left, const Matrix& right);

/// Forward substitution. From each row of `x` it subtracts the earlier rows, times the elements below the diagonal of
/// `lower`. The row then becomes what `finish` makes of it.
void substitute(MatrixCode& code, const Matrix& x, const Matrix& lower,
                const std::function<Scalar(Scalar row, Scalar value)>& finish);

}  // namespace kroton::codegen
