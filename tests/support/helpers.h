#pragma once

// What tests of the public API share: tensors in few words, settings for one scope, and checks of values and errors.

#include <kroton/kroton.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <functional>
#include <limits>
#include <numeric>
#include <string>
#include <typeinfo>
#include <vector>

#include "support/catch.h"

namespace kroton::testing {

inline constexpr DType f32 = DType::Float32;
inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

inline Tensor doubles(const std::vector<double>& values) { return array(values); }
inline Tensor floats(const std::vector<double>& values) { return array(values).astype(DType::Float32); }
inline Tensor integers(const std::vector<std::int64_t>& values) { return array(values); }
inline Tensor bools(const std::vector<int>& values) { return array(values).astype(DType::Bool); }

/// 0, 1, 2, ... in row-major order.
inline Tensor counting(const Shape& shape, DType dtype = DType::Float64) {
  std::vector<double> values(shape.element_count());
  std::iota(values.begin(), values.end(), 0);
  return array(values).reshape(shape).astype(dtype);
}

/// Values between -1 and 1 that follow no simple pattern.
inline Tensor wavy(const Shape& shape) {
  Tensor values = counting(shape);
  for (double& value : values.data<double>()) value = std::sin(1.7 * value + 1);
  return values;
}

inline bool mentions(const Function& f, const std::string& op) {
  return debugprint(f).find(" " + op) != std::string::npos;
}

/// Applies flags, and puts all of `config()` back at the end of the scope.
class ScopedConfig {
 public:
  explicit ScopedConfig(std::string_view flags = "") { config().set_flags(flags); }
  ScopedConfig(const ScopedConfig&) = delete;
  ScopedConfig& operator=(const ScopedConfig&) = delete;
  ~ScopedConfig() { config() = saved_; }

 private:
  Config saved_ = config();
};

/// What `action` warns about, a line each.
inline std::string warnings_of(const std::function<void()>& action) {
  const ScopedConfig restored;
  std::string warnings;
  config().warn = [&](std::string_view message) { warnings.append(message).append("\n"); };
  action();
  return warnings;
}

/// What `action` prints or traces, a line each.
inline std::string printed_by(const std::function<void()>& action) {
  const ScopedConfig restored;
  std::string lines;
  config().print = [&](std::string_view line) { lines.append(line).append("\n"); };
  action();
  return lines;
}

/// "model.cpp:42: ", as errors begin.
inline std::string place(Place where) {
  return std::filesystem::path(where.file_name()).filename().string() + ":" + std::to_string(where.line()) + ": ";
}

inline std::string place_of(const Variable& variable) { return place(variable.node().origin().where); }

/// The same dtype, shape and elements, to a few roundings of each. NaN matches NaN.
inline void check_close(const Tensor& got, const Tensor& want, Location where = Location::current()) {
  const double tolerance = got.dtype() == DType::Float32 ? 1e-6 : 1e-14;
  const auto is_close = [&](double a, double b) {
    if (std::isnan(b)) return std::isnan(a);
    return a == b || (std::isfinite(b) && std::abs(a - b) <= tolerance * std::abs(b));
  };
  INFO(place(where) << "got " << got << ", wanted " << want);
  CHECK(Type{got.dtype(), got.shape()} == Type{want.dtype(), want.shape()});
  CHECK(std::ranges::equal(got.to_vector<double>(), want.to_vector<double>(), is_close));
}

/// One output of a function, and the value that it must have.
struct Expected {
  Expected(Variable result, Tensor wanted, Location row = Location::current())
      : output(std::move(result)), value(std::move(wanted)), where(row) {}

  Variable output;
  Tensor value;
  Location where;
};

/// Computes a table of outputs with one function, which costs one compilation.
inline void check_values(const std::vector<std::pair<Variable, Tensor>>& arguments, const std::vector<Expected>& rows) {
  List<In> inputs;
  for (const auto& [variable, value] : arguments) inputs.emplace_back(variable, InOptions{.value = value});
  Variables outputs;
  for (const Expected& row : rows) outputs.push_back(row.output);
  const Outputs got = function(inputs, outputs)();
  for (std::size_t i = 0; i < rows.size(); ++i) check_close(got[i], rows[i].value, rows[i].where);
}

inline void check_type(const Variable& variable, const std::string& want, Location where = Location::current()) {
  INFO(place(where));
  CHECK(to_string(variable.type()) == want);
}

inline void check_error(const std::function<void()>& action, const std::type_info& type,
                        const std::vector<std::string>& parts, Location where = Location::current()) {
  INFO(place(where));
  try {
    action();
    FAIL_CHECK("nothing was thrown");
  } catch (const Error& error) {
    INFO(error.what());
    CHECK(std::string(typeid(error).name()) == type.name());
    for (const std::string& part : parts) CHECK_THAT(error.what(), ContainsSubstring(part));
  }
}

}  // namespace kroton::testing

/// `expression` throws exactly this error, with each of the texts that follow in its message.
#define CHECK_ERROR(expression, Kind, ...) \
  kroton::testing::check_error([&] { (void)(expression); }, typeid(Kind), {__VA_ARGS__})

/// The same, and the message names this line.
#define CHECK_ERROR_HERE(expression, Kind, ...) \
  CHECK_ERROR(expression, Kind, kroton::testing::place(kroton::Location::current()), __VA_ARGS__)

/// Runs the rest of the test case once in each mode.
#define IN_EVERY_MODE()                                                                 \
  const kroton::testing::ScopedConfig in_mode(                                          \
      GENERATE(as<std::string>(), "mode=FAST_RUN", "mode=FAST_COMPILE", "mode=Debug")); \
  INFO(name_of(kroton::config().mode))
