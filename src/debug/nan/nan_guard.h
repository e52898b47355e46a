#pragma once

// `nan_guard`: checks a call's results for NaN and infinity, and names the argument or the op that caused one.

#include <span>

#include "compile/function_graph.h"

namespace kroton {

/// Throws a NonFiniteError if a call's results hold a NaN or an infinity. Only then does it look for the source, by
/// running the graph again. So `leaves` must still hold the values that they had when the call began.
void guard_against_nan(const FunctionGraph& graph, std::span<const Tensor* const> leaves,
                       std::span<const Tensor> outputs, std::span<const Tensor> updates);

}  // namespace kroton
