#include "debug/mismatch/reference_result.h"

#include "debug/mismatch/agreement.h"
#include "graph/diagnostics.h"

namespace kroton {

ReferenceResult::ReferenceResult(const FunctionGraph& graph, const ReferenceCall& reference,
                                 std::span<const Tensor* const> leaves)
    : graph_(graph),
      reference_(reference),
      leaves_(leaves),
      expected_(attempt([&] { return reference.run(leaves); })) {}

std::optional<std::string> ReferenceResult::mismatch_with(const Outcome& found,
                                                          const std::function<std::string(int)>& name_of) const {
  if (found.error && expected_.error) return std::nullopt;
  if (found.error || expected_.error) {
    return fmt::format("only {} fails: {}", found.error ? "native code" : "the reference",
                       found.message + expected_.message);
  }
  const auto where = find_disagreement(found.results, expected_.results, reference_, leaves_);
  if (!where) return std::nullopt;
  const auto [result, element] = *where;
  const std::string what =
      name_of ? name_of(result) : fmt::format("{}, {},", result_name(graph_, result), graph_.results[result]);
  return difference_text(what, element, found.results[result], "in native code", expected_.results[result],
                         "in the reference");
}

std::string difference_text(std::string_view what, std::int64_t element, const Tensor& found,
                            std::string_view found_where, const Tensor& expected, std::string_view expected_where) {
  if (found.shape() != expected.shape()) {
    return fmt::format("{} has the shape {} {} and {} {}", what, found.shape(), found_where, expected.shape(),
                       expected_where);
  }
  return fmt::format("element {} of {} is {} {} and {} {}", element, what, element_text(found, element), found_where,
                     element_text(expected, element), expected_where);
}

Outcome run_on_copies(CompiledCall& native, CallState& state) {
  Outcome outcome = attempt([&] {
    Outputs own;
    state.use_copies_of_targets();
    native.run(state, own, false);
    std::vector<Tensor> results;
    for (Tensor& output : own) results.push_back(output.device() == Device::Cpu ? std::move(output) : output.copy());
    for (Tensor* target : state.targets) results.push_back(std::move(*target));
    return results;
  });
  state.use_shared_values();
  return outcome;
}

}  // namespace kroton
