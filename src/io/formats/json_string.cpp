#include "io/formats/json_string.h"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace kroton::io {

using Json = nlohmann::json;

std::optional<std::string> to_json_string(std::string_view text) {
  try {
    return Json(text).dump();
  } catch (const Json::type_error&) {
    return std::nullopt;
  }
}

std::optional<std::string> from_json_string(std::string_view literal) {
  // A header may have millions of strings, and starting the parser costs more than all the other work on a string.
  const auto is_plain = [](unsigned char c) { return c >= ' ' && c < 0x80 && c != '\\'; };
  if (std::ranges::all_of(literal, is_plain)) return std::string(literal.substr(1, literal.size() - 2));
  Json value = Json::parse(literal, /*cb=*/nullptr, /*allow_exceptions=*/false);
  if (!value.is_string()) return std::nullopt;
  return std::move(value.get_ref<std::string&>());
}

std::string excerpt(std::string_view text) {
  constexpr std::size_t max_bytes = 120;
  const std::string start = Json(text.substr(0, max_bytes)).dump(-1, ' ', false, Json::error_handler_t::replace);
  return text.size() > max_bytes ? start + "..." : start;
}

}  // namespace kroton::io
