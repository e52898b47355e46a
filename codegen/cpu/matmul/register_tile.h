#pragma once

// The micro-kernel, which matrix products and the Winograd schedules have in common.

#include "codegen/schedule/nest_builder.h"

namespace kroton::codegen {

/// The innermost part of every matrix product: rows of vectors that add up their terms in registers.
struct RegisterTile {
  /// The callbacks identify each vector of the tile by its row and its first column.
  using Step = std::function<Scalar(int row, int column, Scalar total)>;
  using Finish = std::function<Assignment(int row, int column, Scalar total)>;

  /// `along_depth` runs its body once for each term, and `step` returns the total with that term added. `finish` stores
  /// a vector's final total.
  void multiply(NestBuilder& nest, const std::function<void(const NestBuilder::Body&)>& along_depth, const Step& step,
                const Finish& finish) const;

  DType dtype;
  int rows;
  int columns;
  int lanes;
};

}  // namespace kroton::codegen
