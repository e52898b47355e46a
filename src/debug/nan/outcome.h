#pragma once

// What a run came to, and how to put that in words.

#include <exception>
#include <functional>
#include <string>
#include <vector>

#include "compile/function_graph.h"

namespace kroton {

/// A run's results, or the error that its values or shapes caused.
struct Outcome {
  std::vector<Tensor> results;
  std::exception_ptr error;
  std::string message;
};

Outcome attempt(const std::function<std::vector<Tensor>()>& run);

/// "output 1", "the update of w"
std::string result_name(const FunctionGraph& graph, int result);
/// `offset` is in row-major order.
std::string element_text(const Tensor& tensor, std::int64_t offset);

}  // namespace kroton
