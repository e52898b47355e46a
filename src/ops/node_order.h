#pragma once

#include <kroton/graph.h>

#include <span>
#include <vector>

#include "graph/traversal.h"

namespace kroton {

/// The nodes that some results depend on, numbered in an order in which they can run.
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
  };

  explicit NodeOrder(std::vector<Variable> results);

  std::span<const Entry> entries() const { return entries_; }
  int variable_count() const { return static_cast<int>(numbers_.size()); }
  bool contains(const Variable& variable) const { return numbers_.contains(variable); }
  int number_of(const Variable& variable) const { return numbers_.at(variable); }
  const std::vector<Variable>& results() const { return results_; }

 private:
  std::vector<Variable> results_;
  std::vector<Entry> entries_;
  VariableMap<int> numbers_;
};

}  // namespace kroton
