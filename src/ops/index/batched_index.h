#pragma once

// Rewrites an index for `vectorize`, which adds a batch axis to the source, to the positions or to both.

#include "ops/index/index_selection.h"

namespace kroton {

/// An index that picks from every member of a batch what the original index picks from a single member.
struct BatchedIndex {
  /// The index's operands are the batching's inputs from `first_operand` on.
  BatchedIndex(const IndexPattern& original, const Batching& batching, int first_operand, bool source_is_batched);

  IndexPattern pattern;
  std::vector<Variable> operands;
  /// The permutation of the selection's axes that puts the batch axis first, and the other axes in the original's
  /// order.
  std::vector<int> batch_first;
};

}  // namespace kroton
