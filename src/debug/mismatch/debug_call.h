#pragma once

// One call in Debug mode, which checks native code against the reference evaluator.

#include "runtime/compiled_call.h"
#include "runtime/compiled_function.h"

namespace kroton {

/// Runs native code and the reference evaluator, and returns the native results. If the two differ by more than
/// rounding can explain, this throws a MismatchError that names the rewrite or the kernel at fault. `variables` are the
/// function's own leaves, which replace those of the graph.
std::vector<Tensor> run_and_compare(const CompiledFunction& function, const std::vector<Variable>& variables,
                                    CompiledCall& native, CallState& state);

}  // namespace kroton
