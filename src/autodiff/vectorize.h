#pragma once

// `vectorize`, which turns a graph for one example into a graph for a batch, by each op's `batch` rule.

#include <kroton/transform.h>

namespace kroton {

/// `vectorize` for Kroton's own batches, such as a Jacobian's directions. All members see the same random draws.
std::vector<Variable> batch_graph(const Variables& outputs, const Replacements& batches);

}  // namespace kroton
