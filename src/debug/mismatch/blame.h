#pragma once

// Finds out why native code disagrees with the reference result. Each search may run the call many times. If a search
// finds the culprit, it returns the start of an error message.

#include "debug/mismatch/reference_result.h"
#include "runtime/compiled_function.h"

namespace kroton {

/// Finds the application of a rule after which the graph, run in the reference evaluator, no longer matches `expected`.
std::optional<std::string> blame_rule(const ReferenceResult& expected);

/// Finds the first node of the optimised graph whose native code is wrong for the operands of this call. Each node is
/// first compiled alone, and then together with the nodes that it reads in its kernel.
std::optional<std::string> blame_kernel(const CompiledFunction& function, const Variant& variant,
                                        const ReferenceResult& expected);

/// Finds the last rewrite without which native code matches `expected`. This catches faults that lie between kernels.
std::optional<std::string> blame_pass(const CompiledFunction& compiled, const std::vector<Variable>& leaves,
                                      const ReferenceResult& expected);

}  // namespace kroton
