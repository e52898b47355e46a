#include "debug/nan/nan_guard.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "compile/reference_call.h"
#include "debug/nan/outcome.h"
#include "debug/nan/taint.h"
#include "ops/effects/side_effects.h"

namespace kroton {
namespace {

/// The tensor's first non-finite element, as "NaN", "inf" or "-inf".
std::string non_finite_text(const Tensor& tensor) { return element_text(tensor, first_non_finite(tensor).value()); }

/// One run of the graph. Its *suspects* are the leaves, and then the evaluations of nodes, that hold a non-finite
/// element. The run taints the suspects up to number `last_tainted`, and checks whether the taint reaches a result.
class Trace {
 public:
  Trace(const FunctionGraph& graph, const ReferenceCall& reference, std::span<const Tensor* const> leaves,
        std::int64_t last_tainted)
      : last_tainted_(last_tainted) {
    std::vector<Tensor> copies;
    for (int i = 0; i < std::ssize(leaves); ++i) {
      copies.push_back(leaves[i]->copy());
      inspect({&copies.back(), 1}, [&](const Tensor& value, int /*result*/) {
        return fmt::format("the {} {} holds {}", i < graph.input_count ? "argument" : "shared variable",
                           describe(graph.leaves[i], value.shape()), non_finite_text(value));
      });
    }
    const std::vector<Tensor> results =
        reference.run(pointers_to(copies), [&](const Apply& node, const Evaluation& evaluation) {
          evaluate_with_taint(node, evaluation);
          inspect(evaluation.results, [&](const Tensor& value, int result) {
            return fmt::format("{} makes {}", describe(node.output(result), value.shape()), non_finite_text(value));
          });
        });
    for (int i = 0; i < std::ssize(results) && reached.empty(); ++i) {
      if (const auto element = first_tainted(results[i])) {
        reached = fmt::format("element {} of {}, which is {}", *element, result_name(graph, i),
                              element_text(untainted(results[i]), *element));
      }
    }
  }

  std::int64_t suspects = 0;
  /// The message that describes the last tainted suspect.
  std::string accusation;
  /// Describes the first tainted element of a result. Empty if no result is tainted.
  std::string reached;

 private:
  /// Counts and taints the values if they are a suspect. `accuse` gets one of the values and its index in `values`.
  void inspect(std::span<Tensor> values, const std::function<std::string(const Tensor&, int)>& accuse) {
    if (std::ranges::none_of(values, [](const Tensor& value) { return first_non_finite(value).has_value(); })) return;
    const std::int64_t number = suspects++;
    for (int i = static_cast<int>(values.size()) - 1; i >= 0 && number <= last_tainted_; --i) {
      if (number == last_tainted_ && first_non_finite(values[i]))
        accusation = at_current_site(accuse(untainted(values[i]), i));
      taint_non_finite(values[i]);
    }
  }

  std::int64_t last_tainted_;
};

/// Finds the first suspect whose taint reaches a result. That suspect is the source, because the taint of no earlier
/// suspect gets that far.
std::optional<Trace> trace_source(const FunctionGraph& graph, std::span<const Tensor* const> leaves) {
  const Silence silence;
  const ReferenceCall reference(graph.leaves, graph.results);
  // The source is usually the very first suspect, so the search starts there, doubles its range, and then bisects.
  std::int64_t innocent = -1;
  std::int64_t guilty = 0;
  Trace trace(graph, reference, leaves, guilty);
  while (trace.reached.empty()) {
    if (guilty + 1 >= trace.suspects) return std::nullopt;
    innocent = guilty;
    guilty = std::min(2 * guilty + 1, trace.suspects - 1);
    trace = Trace(graph, reference, leaves, guilty);
  }
  while (guilty - innocent > 1) {
    const std::int64_t middle = std::midpoint(innocent, guilty);
    if (Trace shorter(graph, reference, leaves, middle); shorter.reached.empty()) {
      innocent = middle;
    } else {
      guilty = middle;
      trace = std::move(shorter);
    }
  }
  return trace;
}

}  // namespace

void guard_against_nan(const FunctionGraph& graph, std::span<const Tensor* const> leaves,
                       std::span<const Tensor> outputs, std::span<const Tensor> updates) {
  for (int i = 0; i < std::ssize(graph.results); ++i) {
    const Tensor& result = i < graph.output_count ? outputs[i] : updates[i - graph.output_count];
    const auto element = first_non_finite(result);
    if (!element) continue;
    if (const auto trace = trace_source(graph, leaves))
      throw NonFiniteError(fmt::format("{}, and that reaches {}", trace->accusation, trace->reached));
    reject<NonFiniteError>(
        "element {} of {} is {}; it is a constant, or else the reference evaluator rounds otherwise and stays finite",
        *element, result_name(graph, i), element_text(result, *element));
  }
}

}  // namespace kroton
