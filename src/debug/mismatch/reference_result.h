#pragma once

// The result that Debug mode expects of a call, and the text that describes a mismatch with it.

#include <chrono>
#include <optional>
#include <string>

#include "compile/reference_call.h"
#include "debug/nan/outcome.h"
#include "runtime/compiled_call.h"

namespace kroton {

/// The reference evaluator's outcome for one call, against which other runs of that call are compared.
class ReferenceResult {
 public:
  ReferenceResult(const FunctionGraph& graph, const ReferenceCall& reference, std::span<const Tensor* const> leaves);

  const FunctionGraph& graph() const { return graph_; }
  std::span<const Tensor* const> leaves() const { return leaves_; }

  /// The search for a culprit compiles every node, so it has a time limit.
  static constexpr std::chrono::seconds time_to_search{20};
  bool is_out_of_time() const { return std::chrono::steady_clock::now() > made_ + time_to_search; }

  /// Describes how the outcome `found` differs from the reference. Returns nothing if rounding explains the difference,
  /// or if both runs fail. `name_of` names a result. By default a result is named by its place among the outputs and
  /// updates.
  std::optional<std::string> mismatch_with(const Outcome& found,
                                           const std::function<std::string(int)>& name_of = {}) const;

 private:
  const FunctionGraph& graph_;
  const ReferenceCall& reference_;
  std::span<const Tensor* const> leaves_;
  Outcome expected_;
  std::chrono::steady_clock::time_point made_ = std::chrono::steady_clock::now();
};

/// Text such as "element 2 of `what` is 7 `found_where` and 2 `expected_where`". If the shapes differ, it gives the
/// shapes.
std::string difference_text(std::string_view what, std::int64_t element, const Tensor& found,
                            std::string_view found_where, const Tensor& expected, std::string_view expected_where);

/// Runs native code, and changes no shared variable.
Outcome run_on_copies(CompiledCall& native, CallState& state);

}  // namespace kroton
