#pragma once

// A view of a matrix, for the code of an algorithm.

#include <functional>
#include <utility>

#include "codegen/ir/arithmetic.h"

namespace kroton::codegen {

/// If a matrix lies in memory, each element is a reload, which `MatrixCode::set` can assign to. A vector is a matrix of
/// one column.
class Matrix {
 public:
  using Element = std::function<Scalar(Scalar row, Scalar column)>;

  Matrix(Scalar row_count, Scalar column_count, Element element)
      : rows(row_count), columns(column_count), element_(std::move(element)) {}

  Scalar operator()(ScalarOrNumber row, ScalarOrNumber column = 0) const {
    return element_(row.beside(rows), column.beside(rows));
  }

  /// A matrix of the same extents, with other elements.
  Matrix with(Element element) const { return {rows, columns, std::move(element)}; }

  Matrix transposed() const {
    return {columns, rows, [whole = *this](Scalar i, Scalar j) { return whole(j, i); }};
  }
  Matrix upside_down() const {
    return with([whole = *this](Scalar i, Scalar j) { return whole(whole.rows - 1 - i, j); });
  }
  /// With both axes reversed, which makes an upper triangle a lower one.
  Matrix reversed() const { return upside_down().transposed().upside_down().transposed(); }

  Matrix rows_from(ScalarOrNumber first, ScalarOrNumber count) const {
    return {count.beside(rows), columns, [whole = *this, first](Scalar i, Scalar j) { return whole(i + first, j); }};
  }
  Matrix rows_from(ScalarOrNumber first) const { return rows_from(first, rows - first); }
  Matrix columns_from(ScalarOrNumber first, ScalarOrNumber count) const {
    return transposed().rows_from(first, count).transposed();
  }
  Matrix column(ScalarOrNumber number) const { return columns_from(number, 1); }
  /// As a vector.
  Matrix row(ScalarOrNumber number) const { return transposed().column(number); }

  Scalar rows;
  Scalar columns;

 private:
  Element element_;
};

}  // namespace kroton::codegen
