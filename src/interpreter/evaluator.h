#pragma once

// The reference evaluator, an interpreter for graphs. It defines what a graph computes: FastCompile runs it, and Debug
// mode and the tests check generated code against it.

#include <functional>
#include <vector>

#include "analysis/node_order.h"

namespace kroton {

/// What a run knows of an input or a shared variable.
struct LeafValue {
  Shape shape;
  /// May be null if only the shape is used.
  const Tensor* value = nullptr;
};

using LeafValues = std::function<LeafValue(const Variable&)>;
struct Evaluation;
/// Called in place of each op's `evaluate`, to watch a run or to change it. The node's site and loop step are current.
using NodeRunner = std::function<void(const Apply&, const Evaluation&)>;

/// Throws the MemoryError that reports a `bad_alloc` from the node's evaluation.
[[noreturn]] void reject_out_of_memory(const Apply& node);

/// The reference evaluator: computes the order's results one node at a time, without LLVM.
std::vector<Tensor> evaluate(const NodeOrder& order, const LeafValues& leaves, const NodeRunner& runner = {});

}  // namespace kroton
