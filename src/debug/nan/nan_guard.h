#pragma once

#include <span>

#include "compile/function_graph.h"

namespace kroton {

/// Throws a NonFiniteError if a call's results hold a NaN or an infinity. Only then does it look for the source, by
/// running the graph again from `leaves`, which must still be as the call found them.
void guard_against_nan(const FunctionGraph& graph, std::span<const Tensor* const> leaves,
                       std::span<const Tensor> outputs, std::span<const Tensor> updates);

}  // namespace kroton
