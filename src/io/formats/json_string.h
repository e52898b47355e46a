#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace kroton::io {

/// The text as a JSON string, with its quotes. None if it is not UTF-8.
std::optional<std::string> to_json_string(std::string_view text);
/// The inverse, for a literal from its opening quote to its closing one.
/// None if it has a control character or a wrong escape, or is not UTF-8.
std::optional<std::string> from_json_string(std::string_view literal);

/// Any bytes in quotes, for a message: short, and UTF-8 without line ends.
std::string excerpt(std::string_view text);

}  // namespace kroton::io
