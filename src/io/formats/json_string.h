#pragma once

// Converts text to and from JSON string literals, and quotes untrusted text for error messages.

#include <optional>
#include <string>
#include <string_view>

namespace kroton::io {

/// The text as a JSON string, with its quotes, or `std::nullopt` if the text is not UTF-8.
std::optional<std::string> to_json_string(std::string_view text);
/// The text of a literal, which runs from its opening quote to its closing quote. The result is `std::nullopt` if the
/// literal has a control character or a wrong escape, or is not UTF-8.
std::optional<std::string> from_json_string(std::string_view literal);

/// Quotes any bytes for a message. The result is short, is valid UTF-8, and has no line ends.
std::string excerpt(std::string_view text);

}  // namespace kroton::io
