#pragma once

#include "ops/index/index_selection.h"

namespace kroton {

/// An index that picks from each member of a batch what the original picks from one.
struct BatchedIndex {
  /// The index's operands are the batching's inputs from `first_operand` on.
  BatchedIndex(const IndexPattern& original, const Batching& batching, int first_operand, bool source_is_batched);

  IndexPattern pattern;
  std::vector<Variable> operands;
  /// The order of the selection's axes that puts the new one first, and the others as the original has them.
  std::vector<int> batch_first;
};

}  // namespace kroton
