#pragma once

// Runs a function's graph in the reference evaluator. FastCompile calls a function this way, and the debugging tools
// use it to repeat a call.

#include <span>
#include <vector>

#include "compile/function_graph.h"
#include "interpreter/evaluator.h"
#include "rewrite/calls.h"

namespace kroton {

/// A function's stabilised graph, in the order in which the reference evaluator runs it.
class ReferenceCall {
 public:
  explicit ReferenceCall(const FunctionGraph& graph) : ReferenceCall(graph.leaves, graph.reference_results) {}
  /// For another form of the graph, such as the optimised one.
  ReferenceCall(std::span<const Variable> leaves, std::span<const Variable> results) : order_(inline_calls(results)) {
    for (const Variable& leaf : leaves) leaf_numbers_.emplace(leaf, leaf_numbers_.size());
  }

  const NodeOrder& order() const { return order_; }

  /// Returns the outputs, and then the updates' values.
  std::vector<Tensor> run(std::span<const Tensor* const> leaves, const NodeRunner& runner = {}) const {
    const auto value_of = [&](const Variable& leaf) {
      const Tensor* value = leaves[leaf_numbers_.at(leaf)];
      return LeafValue{value->shape(), value};
    };
    return evaluate(order_, value_of, runner);
  }

 private:
  NodeOrder order_;
  VariableMap<std::size_t> leaf_numbers_;
};

inline std::vector<const Tensor*> pointers_to(std::span<const Tensor> tensors) {
  std::vector<const Tensor*> pointers;
  for (const Tensor& tensor : tensors) pointers.push_back(&tensor);
  return pointers;
}

}  // namespace kroton
