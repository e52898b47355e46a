#pragma once

// A vocabulary for lowering the ops on a batch of matrices, in which a formula names only the row and the column.

#include "codegen/ir/procedure.h"
#include "ops/core/lowering.h"

namespace kroton {

/// Every array here ends with the two axes of a matrix, and its other axes broadcast to the batch.
class MatrixBatch {
 public:
  /// One matrix of the batch.
  class Member {
   public:
    Member(Lowering& lowering, Scalars position) : lowering_(lowering), position_(std::move(position)) {}
    Scalar operator()(const Array& matrices, codegen::ScalarOrNumber row = 0, codegen::ScalarOrNumber column = 0) const;

   private:
    Lowering& lowering_;
    Scalars position_;
  };
  using Element = std::function<Scalar(const Member& at, Scalar row, Scalar column)>;
  using Term = std::function<Scalar(const Member& at, Scalar row, Scalar column, Scalar summed)>;

  struct ResultType {
    Scalar rows;
    Scalar columns;
    DType dtype;
  };

  /// The batch is that of these matrices.
  MatrixBatch(Lowering& lowering, const Scalars& shape) : lowering_(lowering), batch_(shape.begin(), shape.end() - 2) {}

  static Scalar rows_of(const Array& matrices) { return matrices.shape.end()[-2]; }
  static Scalar columns_of(const Array& matrices) { return matrices.shape.back(); }
  Scalar one() const { return lowering_.pool().integer(1); }
  bool is_single() const;

  Array view(Scalar rows, Scalar columns, const Element& element) const;
  Array define(Scalar rows, Scalar columns, const Element& element) const;
  Array transposed(const Array& matrices) const;
  /// Combines `count` terms for each element.
  Array reduce(Combine combine, Scalar rows, Scalar columns, Scalar count, const Term& term) const;
  /// Combines all the elements of each matrix into a matrix of one element.
  Array reduce_whole(Combine combine, Scalar rows, Scalar columns, const Element& element) const;

  /// Vectors as matrices of one column, and back. `without_axes` drops the last axes, whose extents must be 1.
  Array as_column(const Array& vectors) const;
  Array without_axes(const Array& matrices, int count) const;

  /// The later work follows the results' layout, unless `leads_layout` is false.
  std::vector<Array> run(const codegen::Algorithm& algorithm, const std::vector<Array>& inputs,
                         const std::vector<ResultType>& results, bool leads_layout = true) const;

 private:
  Scalars with_batch(const Scalars& extents) const;
  Member member_at(const Scalars& position) const;

  Lowering& lowering_;
  Scalars batch_;
};

}  // namespace kroton
