#pragma once

#include "function/native_call.h"
#include "function/reference_call.h"

namespace kroton {

/// Runs native code and the reference, and commits the native results unless they differ by more than rounding can
/// explain, which is a MismatchError.
void run_and_compare(const FunctionGraph& graph, NativeCall& native, const ReferenceCall& reference, CallState& state,
                     Outputs& outputs);

}  // namespace kroton
