#pragma once

// The outcome of a run, which is either results or an error, and text that names results and elements in messages.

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

/// Runs `run`, and catches an error that its values or shapes cause. Any other error passes through.
Outcome attempt(const std::function<std::vector<Tensor>()>& run);

/// Text such as "output 1" or "the update of w".
std::string result_name(const FunctionGraph& graph, int result);
/// `offset` is in row-major order.
std::string element_text(const Tensor& tensor, std::int64_t offset);

}  // namespace kroton
