#pragma once

// Procedures. A factorisation is no kernel, because each of its steps depends on the steps before it. So it is a
// *procedure*: one of the algorithms of codegen/linalg, which is applied to each matrix of a batch.

#include <string_view>
#include <vector>

#include "codegen/ir/arithmetic.h"

namespace kroton::codegen {

class MatrixCode;

struct Algorithm {
  std::string_view name;
  /// Writes the code for one matrix.
  void (*write)(MatrixCode& code);
  /// Up to this side of the first input, each lane of a vector may take a matrix of its own. It is `any_side` if the
  /// algorithm needs no working copy of a matrix.
  int max_side_in_lanes = 32;
  /// Up to this side the code has no loops.
  int max_side_unrolled = 4;
  /// Roughly how many multiply-adds it takes, over the number of elements in its largest result times the side.
  double work = 0.5;
  /// Whether it reads a large input where it lies, and perhaps many times, in place of copying it.
  bool rereads_inputs = false;

  static constexpr int any_side = -1;
};

struct Procedure {
  /// A vector is a matrix of one column.
  struct Input {
    Scalar rows;
    Scalar columns;
    /// In terms of the indices along the batch's axes, then the row, and then the column.
    Scalar element;
  };
  struct Result {
    Scalar rows;
    Scalar columns;
    BufferId buffer;
    bool is_needed = true;
  };

  const Algorithm* algorithm;
  /// None of these extents is the constant 1.
  std::vector<Scalar> batch;
  std::vector<Input> inputs;
  std::vector<Result> results{};
  /// How many matrices a vector holds. It is 0 if the matrices are so large that vectors run along their rows.
  int lanes = 0;
  /// If defined, the results have the batch as their last axis, with this extent. Otherwise they are row-major.
  Scalar batch_stride{};

  Scalar count() const {
    Scalar matrices = inputs.front().rows.like(1);
    for (const Scalar extent : batch) matrices = matrices * extent;
    return matrices;
  }
};

}  // namespace kroton::codegen
