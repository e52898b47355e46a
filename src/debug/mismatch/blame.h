#pragma once

// Finding out why native code has not met the standard. Each search may run the call many times, and gives the start
// of a message if it finds a culprit.

#include "debug/mismatch/reference_result.h"
#include "runtime/compiled_function.h"

namespace kroton {

/// The application of a rule after which the graph, in the reference evaluator, no longer meets the standard.
std::optional<std::string> blame_rule(const ReferenceResult& expected);

/// The first node of the optimised graph whose native code is wrong for the operands that the call gives it, when it
/// is compiled alone, or else with what it reads in its kernel.
std::optional<std::string> blame_kernel(const CompiledFunction& function, const Variant& variant,
                                        const ReferenceResult& expected);

/// The last rewrite without which native code meets the standard. It finds faults that lie between kernels.
std::optional<std::string> blame_pass(const CompiledFunction& compiled, const std::vector<Variable>& leaves,
                                      const ReferenceResult& expected);

}  // namespace kroton
