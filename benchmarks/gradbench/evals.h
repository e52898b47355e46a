#pragma once

// What each eval's messages mean: the fields of the input, the graph of each function, and the form of the output.

#include <kroton/kroton.h>

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "json.h"

namespace gradbench {

/// The input of an "evaluate" message. Its data enter the graph as arguments and never as constants, so that the
/// compiler cannot do any of the timed work.
class Input : public Fields {
 public:
  using Fields::Fields;

  /// A new input of the graph, which will be called with `value`. Its type has the extents of `value`.
  kr::Variable argument(kr::Tensor value);
  /// The same, for a field of real numbers.
  kr::Variable argument(const std::string& path, const kr::Shape& shape);

  kr::List<kr::In> variables;
  std::vector<kr::Tensor> values;
};

/// The graph to time, and how its results become the response's "output".
struct Task {
  using Encoder = std::function<Json(const kr::Outputs&)>;

  Task(const kr::Variable& output)
      : outputs(output), encode([](const kr::Outputs& results) { return to_nested_lists(results[0]); }) {}
  Task(kr::Variables all, Encoder encoder) : outputs(std::move(all)), encode(std::move(encoder)) {}

  kr::Variables outputs;
  Encoder encode;
};

struct Eval {
  std::string name;
  std::vector<std::string> functions;
  /// `function` is one of `functions`.
  Task (*build)(const std::string& function, Input& input);
};

const std::vector<Eval>& all_evals();

}  // namespace gradbench
