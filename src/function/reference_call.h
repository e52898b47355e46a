#pragma once

#include <span>
#include <vector>

#include "function/function_graph.h"
#include "ops/evaluator.h"

namespace kroton {

/// A function's stable graph in the reference evaluator.
class ReferenceCall {
 public:
  explicit ReferenceCall(const FunctionGraph& graph) : order_(graph.reference_results) {
    for (const Variable& leaf : graph.leaves) leaf_numbers_.emplace(leaf, leaf_numbers_.size());
  }

  const NodeOrder& order() const { return order_; }

  /// The outputs, then the updates' values.
  std::vector<Tensor> run(std::span<const Tensor* const> leaves, const ValueObserver& observer = {}) const {
    const auto value_of = [&](const Variable& leaf) {
      const Tensor* value = leaves[leaf_numbers_.at(leaf)];
      return LeafValue{value->shape(), value};
    };
    return evaluate(order_, value_of, observer);
  }

 private:
  NodeOrder order_;
  VariableMap<std::size_t> leaf_numbers_;
};

}  // namespace kroton
