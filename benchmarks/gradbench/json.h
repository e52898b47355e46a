#pragma once

// Between the JSON of a message and tensors.

#include <kroton/variable.h>

#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>

namespace gradbench {

namespace kr = kroton;
using Json = nlohmann::json;

/// Reads the fields of a JSON value. A path is a name, several names ("data/model/parents"), or "" for the value
/// itself. A field that is missing or has the wrong form is a `std::invalid_argument` that names the path.
class Fields {
 public:
  explicit Fields(const Json& root) : root_(root) {}

  bool has(const std::string& path) const;
  const Json& at(const std::string& path) const;
  std::string text(const std::string& path) const;
  bool flag(const std::string& path) const;
  double real(const std::string& path) const;
  /// A whole number from `least` to the largest int32.
  std::int64_t count(const std::string& path, std::int64_t least = 1) const;
  /// Nested lists, as float64 and as int32. An extent of `shape` may be `kr::unknown`, which accepts any but 0.
  kr::Tensor reals(const std::string& path, const kr::Shape& shape) const;
  kr::Tensor integers(const std::string& path, const kr::Shape& shape) const;

 private:
  const Json& root_;
};

/// A number, or nested lists of numbers.
Json to_nested_lists(const kr::Tensor& tensor);

}  // namespace gradbench
