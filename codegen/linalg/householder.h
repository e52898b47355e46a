#pragma once

// Householder reflections, I - tau v v', which QR and the symmetric eigenproblem are both reduced with.

#include "codegen/linalg/blocks.h"

namespace kroton::codegen {

struct Reflection {
  Scalar tau;
  /// What the reflection makes of the vector's head. The rest becomes 0.
  Scalar head;
};

/// Finds the reflection that takes a vector onto the axis of its element `head`, and overwrites the vector with v.
Reflection make_reflection(MatrixCode& code, Scalar head, const Matrix& rest);

/// A sequence of reflections, in which v number k is 0 above row k. They are applied a panel at a time, by two matrix
/// products.
class Reflections {
 public:
  Reflections(MatrixCode& code, Scalar rows, Scalar count);

  /// Takes a panel's vectors from the rows that lie at and below the diagonal.
  void set_panel(Scalar panel, const Matrix& from_diagonal) const;
  /// Applies a panel's reflections to a panel of columns, from the first reflection to the last.
  void apply_in_order(Scalar panel, const Matrix& columns) const { apply(panel, columns, false); }
  /// Multiplies a panel of columns by the product of the reflections in the first `panels` panels.
  void multiply_by_product(Scalar panels, const Matrix& columns) const;

  Scalar panel_count() const { return vectors_.count(); }

  Matrix taus;

 private:
  void apply(Scalar panel, const Matrix& columns, bool is_backwards) const;

  MatrixCode& code_;
  Panels vectors_;
  /// For each panel, the dot products of its vectors.
  Panels grams_;
};

}  // namespace kroton::codegen
