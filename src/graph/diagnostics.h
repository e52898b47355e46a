#pragma once

// Builds error messages in the user's terms: variables' names and types, and the source line that built the node.

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <kroton/config.h>
#include <kroton/errors.h>
#include <kroton/graph.h>

#include <span>
#include <string>

namespace kroton {

/// The variable's name, or a short formula for the variable if it has no name.
std::string brief(const Variable& variable);
/// Text such as "x (float32[?, 784])". It shows `shape` in place of the shape in the variable's type.
std::string describe(const Variable& variable, const Shape& shape);
std::string describe(const Variable& variable);

/// Text such as "model.cpp:42".
std::string place_text(Place where);
/// The message with the current site as a prefix, such as "model.cpp:42: dot: ".
std::string at_current_site(std::string_view message);

std::string join(std::span<const std::string> parts, std::string_view separator = ", ");
/// Text such as "[0, 2]".
std::string list_text(std::span<const int> numbers);

/// Throws an error at the current site. Variables, dtypes and shapes can be formatted.
template <class ErrorType, class... Arguments>
[[noreturn]] void reject(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  throw ErrorType(at_current_site(fmt::format(format, std::forward<Arguments>(arguments)...)));
}

/// Throws, warns or does nothing, as the policy says.
template <class ErrorType>
void complain(Policy policy, std::string_view message) {
  if (policy == Policy::Raise) throw ErrorType(at_current_site(message));
  if (policy == Policy::Warn && config().warn) config().warn(at_current_site(message));
}

/// Checks a dtype that the user has given, and returns it. If it is out of range, the error names the current site.
DType checked_dtype(DType dtype);

/// Writes text for a formatter. `fmt::format_to` would compile the whole of fmt into each file that uses the formatter.
fmt::appender put_text(std::string_view text, fmt::format_context& context);

}  // namespace kroton

template <std::derived_from<kroton::Variable> AnyVariable>
struct fmt::formatter<AnyVariable> : fmt::formatter<fmt::string_view> {
  auto format(const kroton::Variable& variable, format_context& context) const {
    return kroton::put_text(kroton::describe(variable), context);
  }
};

template <>
struct fmt::formatter<kroton::DType> : fmt::formatter<fmt::string_view> {
  static auto format(kroton::DType dtype, format_context& context) {
    return kroton::put_text(kroton::name_of(kroton::checked_dtype(dtype)), context);
  }
};

template <>
struct fmt::formatter<kroton::Shape> : fmt::formatter<fmt::string_view> {
  static auto format(const kroton::Shape& shape, format_context& context) {
    return kroton::put_text(kroton::to_string(shape), context);
  }
};
