#include "case.h"

#include <fmt/format.h>

#include <limits>
#include <type_traits>

namespace kroton::cases {
namespace {

template <class T>
bool holds_integer_of(const Json& json) {
  using Limits = std::numeric_limits<T>;
  if (json.is_number_unsigned()) return json.get<std::uint64_t>() <= std::uint64_t{Limits::max()};
  return json.is_number_integer() && json.get<std::int64_t>() >= std::int64_t{Limits::min()};
}

template <class T>
T read_element(const Json& json) {
  if constexpr (std::is_floating_point_v<T>) {
    using Limits = std::numeric_limits<T>;
    if (json.is_number()) return json.get<T>();
    if (json == "nan") return Limits::quiet_NaN();
    if (json == "inf") return Limits::infinity();
    if (json == "-inf") return -Limits::infinity();
  } else if (holds_integer_of<T>(json)) {
    return static_cast<T>(json.get<std::uint64_t>());
  }
  throw Failure(fmt::format("{} is not a value of dtype {}", json.dump(), name_of(dtype_of<T>)));
}

std::vector<NamedTensor> read_named_tensors(const Json& json, const char* key) {
  std::vector<NamedTensor> tensors;
  for (const Json& item : json.value(key, Json::array())) tensors.push_back({item.at("name"), read_tensor(item)});
  return tensors;
}

}  // namespace

Case read_case(const Json& json) {
  Case result;
  result.inputs = read_named_tensors(json, "inputs");
  result.shared = read_named_tensors(json, "shared");
  result.let = json.value("let", Bindings{});
  result.outputs = json.value("outputs", std::vector<Json>{});
  result.updates = json.value("updates", Bindings{});
  result.givens = json.value("givens", Bindings{});
  result.calls = json.value("calls", 1);
  if (result.calls < 1) throw Failure("\"calls\" must be at least 1");

  if (json.contains("expect") == json.contains("error")) throw Failure(R"(a case has either "expect" or "error")");
  for (const Json& item : json.value("expect", Json::array())) result.expect.push_back(read_tensor(item));
  if (json.contains("error")) result.error = json["error"].get<std::string>();
  result.expect_shared = read_named_tensors(json, "expect_shared");
  result.tolerance = {.relative = json.value("rtol", 0.0), .absolute = json.value("atol", 0.0)};
  return result;
}

DType read_dtype(const Json& object) {
  try {
    return parse_dtype(object.at("dtype").get<std::string>());
  } catch (const Error& error) {
    throw Failure(error.what());
  }
}

Tensor read_tensor(const Json& object) {
  const auto data = object.at("data").get<std::vector<Json>>();
  const auto extents = object.at("shape").get<std::vector<std::int64_t>>();
  Tensor tensor = Tensor::empty({std::ssize(data)}, read_dtype(object));
  visit_dtype(tensor.dtype(),
              [&]<class T>(T) { std::ranges::transform(data, tensor.data<T>().begin(), read_element<T>); });
  try {
    return std::move(tensor).reshape(extents);
  } catch (const Error&) {
    throw Failure(fmt::format("{} elements do not fill the shape {}", data.size(), object["shape"].dump()));
  }
}

}  // namespace kroton::cases
