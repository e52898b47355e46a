#pragma once

// A conformance case, as tests/cases/README.md defines it.

#include <kroton/tensor.h>

#include <nlohmann/json.hpp>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace kroton::cases {

using Json = nlohmann::json;

/// Why a case fails. It is no `kroton::Error`, so it can never pass for the error that a case expects.
class Failure : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct NamedTensor {
  std::string name;
  Tensor value;
};

/// Names, each with an expression.
using Bindings = std::vector<std::pair<std::string, Json>>;

struct Tolerance {
  double relative = 0;
  double absolute = 0;
};

struct Case {
  std::vector<NamedTensor> inputs;
  std::vector<NamedTensor> shared;
  Bindings let;
  std::vector<Json> outputs;
  Bindings updates;
  Bindings givens;
  int calls = 1;

  std::vector<Tensor> expect;
  std::vector<NamedTensor> expect_shared;
  /// The class of the exception that takes the place of `expect`.
  std::optional<std::string> error;
  Tolerance tolerance;
};

Case read_case(const Json& json);

/// Reads the "dtype" of `object`.
DType read_dtype(const Json& object);
/// Reads the "dtype", "shape" and "data" of `object`.
Tensor read_tensor(const Json& object);

}  // namespace kroton::cases
