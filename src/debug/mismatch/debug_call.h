#pragma once

#include "runtime/compiled_call.h"
#include "runtime/compiled_function.h"

namespace kroton {

/// Runs native code and the reference, and gives the native results unless they differ by more than rounding can
/// explain. That is a MismatchError, which names the rewrite or the kernel at fault. The `variables` stand for the
/// graph's leaves.
std::vector<Tensor> run_and_compare(const CompiledFunction& function, const std::vector<Variable>& variables,
                                    CompiledCall& native, CallState& state);

}  // namespace kroton
