#pragma once

// The primitive for a function of one matrix, such as a factorisation. Each such op is a row of data.
//
// The first input is the batch of matrices, and defines the result alone. Any further inputs are *helpers*: values that
// follow from the first input, and that generated code computes the result from. For example, the helper of `det` is
// the pivots of `lu`. Equal nodes merge, so that one factorisation serves all its users. No derivative flows through a
// helper, and the reference evaluator ignores them.

#include <array>

#include "ops/core/primitive.h"
#include "ops/matrix/references.h"

namespace kroton {

/// The extents after the batch's, a letter each: `m` for the rows of the matrix, `n` for its columns, and `k` for the
/// smaller of the two. The shapes of a list are separated by commas.
using ShapeLetters = std::string_view;

struct MatrixFunction {
  std::string_view name;
  bool needs_square = true;
  ShapeLetters results;
  std::optional<ShapeLetters> helper{};
  /// The number of the result that holds positions, if any. The others have the matrix's dtype.
  int integer_result = -1;
  /// If these two are null, the result is the helper itself.
  void (*reference)(dense::View a, dense::Results results) = nullptr;
  std::vector<Array> (*lower)(Lowering& lowering) = nullptr;
  /// Both are null if the op has slope 0.
  Derivative (*gradient)(const Pullback&) = nullptr;
  std::vector<Derivative> (*tangents)(const Pushforward&) = nullptr;
  // See the methods of `Primitive` with these names.
  bool has_separate_parts = false;
  bool errs_in_norm = false;
};

/// The first result of a new node.
Variable apply(const MatrixFunction& function, std::vector<Variable> inputs);

/// Requires that the matrices of the first input be square, and returns their side.
Extent side_of_square(ShapeContext& context);

}  // namespace kroton
