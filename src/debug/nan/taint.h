#pragma once

// Follows chosen NaNs and infinities through a run of the reference evaluator, element by element.
//
// A *tainted* element is stored as one of three special NaNs that no arithmetic produces, which encode NaN, infinity
// and -infinity. So the taint goes wherever the evaluator copies a tensor: through a loop's states and stacks, and out
// of a branch.

#include <optional>

#include "ops/core/primitive.h"

namespace kroton {

/// These return a position in row-major order.
std::optional<std::int64_t> first_non_finite(const Tensor& tensor);
std::optional<std::int64_t> first_tainted(const Tensor& tensor);

void taint_non_finite(Tensor& tensor);
/// A copy in which each tainted element has the value that it encodes.
Tensor untainted(const Tensor& tensor);

/// Evaluates a node on its untainted inputs, and taints each element of a result that a tainted input has made
/// non-finite.
void evaluate_with_taint(const Apply& node, const Evaluation& evaluation);

}  // namespace kroton
