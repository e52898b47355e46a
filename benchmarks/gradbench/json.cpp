#include "json.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <stdexcept>
#include <utility>
#include <vector>

namespace gradbench {
namespace {

constexpr std::int64_t largest_int32 = std::numeric_limits<std::int32_t>::max();

Json::json_pointer pointer_to(const std::string& path) { return Json::json_pointer(path.empty() ? "" : "/" + path); }

[[noreturn]] void reject(const std::string& path, const std::string& expected) {
  throw std::invalid_argument(fmt::format("{} must be {}", path.empty() ? "the input" : '"' + path + '"', expected));
}

bool is_real(const Json& value) { return value.is_number(); }
bool is_int32(const Json& value) { return value.is_number_integer() && std::abs(value.get<double>()) <= largest_int32; }

// Appends the numbers of `value`, and replaces each unknown extent by the first length found on its axis. Returns
// whether the lists have that shape.
template <class T>
bool flatten(const Json& value, bool (*is_element)(const Json&), int axis, kr::Shape& shape, std::vector<T>& flat) {
  if (axis == shape.ndim()) {
    if (!is_element(value)) return false;
    flat.push_back(value.get<T>());
    return true;
  }
  if (!value.is_array()) return false;
  if (shape[axis] == kr::unknown && !value.empty()) shape[axis] = std::ssize(value);
  return std::ssize(value) == shape[axis] && std::all_of(value.begin(), value.end(), [&](const Json& row) {
           return flatten(row, is_element, axis + 1, shape, flat);
         });
}

template <class T>
kr::Tensor read_tensor(const Fields& fields, const std::string& path, const kr::Shape& expected,
                       bool (*is_element)(const Json&), const char* element_name) {
  kr::Shape shape = expected;
  std::vector<T> flat;
  if (!flatten(fields.at(path), is_element, 0, shape, flat)) {
    if (expected.ndim() == 0) reject(path, fmt::format("a {}", element_name));
    std::vector<std::string> extents;
    for (const std::int64_t extent : expected) extents.push_back(extent == kr::unknown ? "?" : std::to_string(extent));
    reject(path, fmt::format("an array of {}s with shape [{}]", element_name, fmt::join(extents, ", ")));
  }
  return kr::Tensor(flat).reshape(shape);
}

// Takes the elements from the front of `rest`.
template <class T>
Json nest(const kr::Shape& shape, int axis, std::span<const T>& rest) {
  if (axis == shape.ndim()) return std::exchange(rest, rest.subspan(1)).front();
  Json rows = Json::array();
  for (std::int64_t i = 0; i < shape[axis]; ++i) rows.push_back(nest(shape, axis + 1, rest));
  return rows;
}

template <class T>
Json nest(const kr::Tensor& tensor) {
  std::span<const T> elements = tensor.data<T>();
  return nest(tensor.shape(), 0, elements);
}

}  // namespace

bool Fields::has(const std::string& path) const { return root_.contains(pointer_to(path)); }

const Json& Fields::at(const std::string& path) const {
  if (!has(path)) throw std::invalid_argument(fmt::format("\"{}\" is missing", path));
  return root_.at(pointer_to(path));
}

std::string Fields::text(const std::string& path) const {
  if (!at(path).is_string()) reject(path, "a string");
  return at(path).get<std::string>();
}

bool Fields::flag(const std::string& path) const {
  if (!at(path).is_boolean()) reject(path, "true or false");
  return at(path).get<bool>();
}

double Fields::real(const std::string& path) const { return reals(path, {}).item<double>(); }

std::int64_t Fields::count(const std::string& path, std::int64_t least) const {
  const Json& value = at(path);
  if (!is_int32(value) || value.get<std::int64_t>() < least) {
    reject(path, fmt::format("a whole number from {} to {}", least, largest_int32));
  }
  return value.get<std::int64_t>();
}

kr::Tensor Fields::reals(const std::string& path, const kr::Shape& shape) const {
  return read_tensor<double>(*this, path, shape, is_real, "number");
}

kr::Tensor Fields::integers(const std::string& path, const kr::Shape& shape) const {
  return read_tensor<std::int32_t>(*this, path, shape, is_int32, "whole number");
}

Json to_nested_lists(const kr::Tensor& tensor) {
  return tensor.dtype() == kr::DType::Int32 ? nest<std::int32_t>(tensor) : nest<double>(tensor);
}

}  // namespace gradbench
