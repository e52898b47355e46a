#include "function/debug_call.h"

#include "function/agreement.h"
#include "graph/diagnostics.h"
#include "ops/side_effects.h"

namespace kroton {
namespace {

/// A run's results, or the error that its values or shapes caused.
struct Outcome {
  std::vector<Tensor> results;
  std::exception_ptr error;
  std::string message;
};

Outcome attempt(const std::function<std::vector<Tensor>()>& run) {
  try {
    return {run(), nullptr, ""};
  } catch (const CompilationError&) {
    throw;
  } catch (const MemoryError&) {
    throw;
  } catch (const InternalError&) {
    throw;
  } catch (const Error& error) {
    return {{}, std::current_exception(), error.what()};
  }
}

std::string element_text(const Tensor& tensor, std::int64_t offset) {
  return visit_dtype(tensor.dtype(), [&]<class T>(T) { return to_string(Tensor(tensor.data<T>()[offset])); });
}

[[noreturn]] void report_mismatch(const FunctionGraph& graph, Disagreement where, const Tensor& native,
                                  const Tensor& expected) {
  const auto [result, at] = where;
  const std::optional<int> leaf = graph.updated_leaves[result];
  const std::string what = leaf ? "the update of " + brief(graph.leaves[*leaf]) : fmt::format("output {}", result);
  if (native.shape() != expected.shape()) {
    reject<MismatchError>("{}, {}, has the shape {} in native code and {} in the reference", what,
                          graph.results[result], native.shape(), expected.shape());
  }
  reject<MismatchError>("element {} of {}, {}, is {} in native code and {} in the reference", at, what,
                        graph.results[result], element_text(native, at), element_text(expected, at));
}

}  // namespace

void run_and_compare(const FunctionGraph& graph, NativeCall& native, const ReferenceCall& reference, CallState& state,
                     Outputs& outputs) {
  const std::vector<const Tensor*> leaves = state.leaves;
  Outcome found = attempt([&] {
    Outputs own;
    state.use_copies_of_targets();
    native.run(state, own);
    std::vector<Tensor> results(std::make_move_iterator(own.begin()), std::make_move_iterator(own.end()));
    for (Tensor* target : state.targets) results.push_back(std::move(*target));
    return results;
  });
  state.use_shared_values();
  const Silence silence;
  const Outcome expected = attempt([&] { return reference.run(leaves); });

  if (found.error && expected.error) std::rethrow_exception(found.error);
  if (found.error || expected.error) {
    reject<MismatchError>("only {} fails: {}", found.error ? "native code" : "the reference",
                          found.message + expected.message);
  }
  if (const auto where = find_disagreement(found.results, expected.results, reference, leaves)) {
    report_mismatch(graph, *where, found.results[where->result], expected.results[where->result]);
  }
  state.commit_all(std::move(found.results), outputs);
}

}  // namespace kroton
