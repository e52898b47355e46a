#include "ops/index/batched_index.h"

#include <algorithm>

#include "ops/core/axes.h"

namespace kroton {
namespace {

using Kind = IndexPattern::Item::Kind;

bool gives_positions(const IndexPattern::Item& item) { return item.kind == Kind::Positions; }

}  // namespace

BatchedIndex::BatchedIndex(const IndexPattern& original, const Batching& batching, int first_operand,
                           bool source_is_batched)
    : pattern(original) {
  const auto input_count = static_cast<int>(batching.inputs.size());
  int positions_rank = 0;
  bool positions_are_batched = false;
  for (int i = first_operand; i < input_count; ++i) {
    positions_rank = std::max(positions_rank, batching.node.inputs()[i].ndim());
    positions_are_batched = positions_are_batched || batching.is_batched[i];
  }
  for (int i = first_operand; i < input_count; ++i) operands.push_back(batching.aligned(i, positions_rank));
  const auto plain_axes = std::ssize(original.items) - std::ranges::count_if(original.items, gives_positions);
  batch_first = all_axes(static_cast<int>(1 + positions_rank + plain_axes));
  const auto axis = batch_first.begin();

  if (!positions_are_batched) {
    pattern.items.insert(pattern.items.begin(), IndexPattern::Item{});
    if (original.positions_first) std::rotate(axis, axis + positions_rank, axis + positions_rank + 1);
    return;
  }
  // The batch axis becomes the first axis of the positions. A batched source is also indexed along its batch axis.
  pattern.positions_first = true;
  if (source_is_batched) {
    std::vector<int> along_new_axis(1 + positions_rank, 'x');
    along_new_axis.front() = 0;
    pattern.items.insert(pattern.items.begin(), {Kind::Positions});
    operands.insert(operands.begin(), dimshuffle(arange(batching.count), along_new_axis));
  }
  if (original.positions_first) return;
  const auto axes_before = std::ranges::find_if(original.items, gives_positions) - original.items.begin();
  std::rotate(axis + 1, axis + 1 + positions_rank, axis + 1 + positions_rank + axes_before);
}

}  // namespace kroton
