#include "debug/nan/outcome.h"

#include "graph/diagnostics.h"

namespace kroton {

Outcome attempt(const std::function<std::vector<Tensor>()>& run) {
  try {
    return {run(), nullptr, ""};
  } catch (const CompilationError&) {
    throw;
  } catch (const MemoryError&) {
    throw;
  } catch (const DeviceError&) {
    throw;
  } catch (const InternalError&) {
    throw;
  } catch (const Error& error) {
    return {{}, std::current_exception(), error.what()};
  }
}

std::string result_name(const FunctionGraph& graph, int result) {
  const std::optional<int> leaf = graph.updated_leaves[result];
  return leaf ? "the update of " + brief(graph.leaves[*leaf]) : fmt::format("output {}", result);
}

std::string element_text(const Tensor& tensor, std::int64_t offset) {
  return visit_dtype(tensor.dtype(), [&]<class T>(T) { return to_string(Tensor(tensor.data<T>()[offset])); });
}

}  // namespace kroton
