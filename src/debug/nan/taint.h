#pragma once

// Following chosen NaNs and infinities through a run of the reference evaluator, element by element.
//
// A *tainted* element is stored as one of three NaNs that no arithmetic makes, each of which stands for one non-finite
// value. So the taint goes wherever the evaluator copies a tensor: through a loop's states and stacks, and out of a
// branch.

#include <optional>

#include "ops/core/primitive.h"

namespace kroton {

/// In row-major order.
std::optional<std::int64_t> first_non_finite(const Tensor& tensor);
std::optional<std::int64_t> first_tainted(const Tensor& tensor);

void taint_non_finite(Tensor& tensor);
/// A copy with the values that the tainted elements stand for.
Tensor untainted(const Tensor& tensor);

/// Evaluates a node on what its inputs stand for, and taints each result that is not finite because of a tainted input.
void evaluate_with_taint(const Apply& node, const Evaluation& evaluation);

}  // namespace kroton
