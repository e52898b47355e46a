#pragma once

// Decides in which order the nodes run, and in which loop or branch. The reference evaluator, lowering and the reverse
// sweep all follow this one order.

#include <kroton/graph.h>

#include <span>
#include <vector>

#include "graph/traversal.h"

namespace kroton {

/// The nodes that some results depend on, in blocks, and in an order in which they can run.
///
/// A node that only one branch or loop needs goes in a block of that branch or loop. A node that several blocks need is
/// copied into each, and each copy's results have their own numbers. If that would take many copies, the node runs once
/// in a *guard branch*: an added branch that is taken if any of those blocks will run.
class NodeOrder {
 public:
  struct Entry {
    const Apply* node;
    /// The number of each input.
    std::vector<int> inputs;
    /// The number of the node's first result. The other results have the following numbers.
    int first_result;
    /// False if only the node's shape is used. Its shape rule runs even so.
    bool needs_value = false;
    /// Whether some extent may depend on the node's value.
    bool feeds_extents = false;
    /// Entries that run under the same conditions have the same region. It is 0 for entries that always run.
    int region = 0;
    /// 1 outside every region, and one more for each enclosing region.
    int depth = 1;
    /// For an `ifelse`, its two sides. For a loop, the block that runs once if there is any step, and then the body.
    std::vector<int> blocks{};
  };

  explicit NodeOrder(std::vector<Variable> results, const Detour& detour = {});

  /// Block 0 is the top level, and holds every leaf.
  std::span<const Entry> entries(int block = 0) const { return blocks_[block]; }
  int block_count() const { return static_cast<int>(blocks_.size()); }
  int variable_count() const { return static_cast<int>(numbered_.size()); }
  const Entry& entry_of(int number) const { return blocks_[numbered_[number].block][numbered_[number].index]; }
  Variable variable(int number) const { return entry_of(number).node->output(number - entry_of(number).first_result); }
  /// A loop or a branch may need the values of only some of its results.
  bool needs_value(int number) const { return numbered_[number].needs_value; }

  const std::vector<Variable>& results() const { return results_; }
  const std::vector<int>& result_numbers() const { return result_numbers_; }

 private:
  class Builder;

  struct Numbered {
    int block;
    int index;
    bool needs_value;
  };

  std::vector<Variable> results_;
  /// Keeps the guards' nodes alive.
  std::vector<Variable> guards_;
  std::vector<int> result_numbers_;
  std::vector<std::vector<Entry>> blocks_;
  std::vector<Numbered> numbered_;
};

}  // namespace kroton
