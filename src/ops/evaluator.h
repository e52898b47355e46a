#pragma once

#include <functional>
#include <vector>

#include "ops/node_order.h"

namespace kroton {

/// What a run knows of an input or a shared variable.
struct LeafValue {
  Shape shape;
  /// May be null if only the shape is used.
  const Tensor* value = nullptr;
};

using LeafValues = std::function<LeafValue(const Variable&)>;
/// Sees each tensor that a run computes, and may change it.
using ValueObserver = std::function<void(const Apply&, Tensor&)>;

/// The reference evaluator: computes the order's results one node at a time, without LLVM.
std::vector<Tensor> evaluate(const NodeOrder& order, const LeafValues& leaves, const ValueObserver& observer = {});

}  // namespace kroton
