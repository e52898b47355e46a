#pragma once

// For each kind of op, which elements of its result depend on which elements of its inputs.

#include <optional>

#include "autodiff/sparsity/index_sets.h"
#include "ops/core/primitive.h"

namespace kroton {

/// What the analysis knows of a variable.
struct Dependence {
  /// Its value, if that is the same in every call.
  std::optional<Tensor> value{};
  /// For each element, the elements of the seeds that it may depend on.
  IndexSets sets{};
};

/// The sets of a node's only result. The shapes of the inputs and of the result must be known. For an op that has no
/// rule, each element depends on all that any input depends on.
IndexSets dependence_of_result(const Apply& node, ShapeContext& shapes, std::span<const Dependence* const> inputs,
                               const Shape& result);

/// That last answer, which is right for any node.
IndexSets all_together(std::span<const Dependence* const> inputs);

}  // namespace kroton
