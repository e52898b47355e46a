#pragma once

#include <kroton/graph.h>

#include <span>
#include <vector>

#include "graph/traversal.h"

namespace kroton {

/// The nodes that some results depend on, in blocks, and in an order in which they can run.
///
/// What only a branch or a loop needs is in one of its blocks. A node that several need is in each, with other numbers.
/// If that would take many copies, the node runs once, in an added branch that is taken if any of them will be.
class NodeOrder {
 public:
  struct Entry {
    const Apply* node;
    /// The number of each input.
    std::vector<int> inputs;
    /// The number of its first result; the others follow.
    int first_result;
    /// False if only its shape is used. Its shape rule runs even so.
    bool needs_value = false;
    /// Whether some extent may depend on its value.
    bool feeds_extents = false;
    /// Equal for entries that run in the same circumstances; 0 for those that always do.
    int region = 0;
    /// 1 outside every region, and one more in each.
    int depth = 1;
    /// Of an `ifelse`, the two sides. Of a loop, what runs once if there is any step, and then the body.
    std::vector<int> blocks{};
  };

  explicit NodeOrder(std::vector<Variable> results, const Detour& detour = {});

  /// Block 0 is the whole, and holds every leaf.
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
  /// Keeps the added branches alive.
  std::vector<Variable> guards_;
  std::vector<int> result_numbers_;
  std::vector<std::vector<Entry>> blocks_;
  std::vector<Numbered> numbered_;
};

}  // namespace kroton
