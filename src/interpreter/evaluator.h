#pragma once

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
/// Is called in place of each op's `evaluate`, at its node's site and step, to watch a run or to change it.
using NodeRunner = std::function<void(const Apply&, const Evaluation&)>;

/// The MemoryError that stands for a `bad_alloc` in the node's evaluation.
[[noreturn]] void reject_for_want_of_memory(const Apply& node);

/// The reference evaluator: computes the order's results one node at a time, without LLVM.
std::vector<Tensor> evaluate(const NodeOrder& order, const LeafValues& leaves, const NodeRunner& runner = {});

}  // namespace kroton
