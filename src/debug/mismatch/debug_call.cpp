#include "debug/mismatch/debug_call.h"

#include "debug/mismatch/blame.h"
#include "graph/diagnostics.h"
#include "ops/effects/side_effects.h"

namespace kroton {

std::vector<Tensor> run_and_compare(const CompiledFunction& function, const std::vector<Variable>& variables,
                                    CompiledCall& native, CallState& state) {
  const std::vector<const Tensor*> leaves = state.leaves;
  Outcome found = run_on_copies(native, state);
  const Silence silence;
  const ReferenceResult expected(function.graph, function.reference.value(), leaves);
  if (const std::optional<std::string> mismatch = expected.mismatch_with(found)) {
    std::optional<std::string> blame = blame_rule(expected);
    if (!blame && native.variant() != nullptr) blame = blame_kernel(function, *native.variant(), expected);
    if (!blame) blame = blame_pass(function, variables, expected);
    if (!blame && expected.is_out_of_time())
      blame = at_current_site(fmt::format("no culprit was found in {} s", ReferenceResult::time_to_search.count()));
    throw MismatchError(blame ? fmt::format("{}; in the end, {}", *blame, *mismatch) : at_current_site(*mismatch));
  }
  if (found.error) std::rethrow_exception(found.error);
  return std::move(found.results);
}

}  // namespace kroton
