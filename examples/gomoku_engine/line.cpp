#include "gomoku_engine/line.h"

#include <algorithm>
#include <cctype>
#include <charconv>

namespace gomoku::engine {
namespace {

constexpr std::string_view blanks = " \t";

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

}  // namespace

Line::Line(std::string_view text, bool is_cut) : text_(trimmed(text)), is_cut_(is_cut) {}

// The LF of a CRLF ends a blank line.
std::optional<Line> Line::read(std::istream& in) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  while (in) {
    std::string text;
    bool is_cut = false;
    for (char letter = 0; in.get(letter) && letter != '\r' && letter != '\n';) {
      is_cut = text.size() == max_length;
      if (!is_cut) text += letter;
    }
    if (text.starts_with(byte_order_mark)) text.erase(0, byte_order_mark.size());
    if (is_cut || !trimmed(text).empty()) return Line(text, is_cut);
  }
  return std::nullopt;
}

std::string Line::first_word() const {
  std::string word = text_.substr(0, text_.find_first_of(blanks));
  for (char& letter : word) letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
  return word;
}

Line Line::after_first_word() const { return {std::string_view(text_).substr(first_word().size()), is_cut_}; }

std::vector<int> Line::integers(std::string_view form) const {
  require_whole();
  const auto malformed = [&] { return Refusal("expected " + std::string(form) + " but got " + quoted()); };
  if (std::ranges::count(text_, ',') != std::ranges::count(form, ',')) throw malformed();

  std::vector<int> values;
  for (std::size_t start = 0; start <= text_.size();) {
    const std::size_t comma = std::min(text_.find(',', start), text_.size());
    const std::string_view field = trimmed(std::string_view(text_).substr(start, comma - start));
    const auto [end, error] = std::from_chars(field.begin(), field.end(), values.emplace_back());
    if (error == std::errc::result_out_of_range) throw Refusal(quoted() + " is out of range");
    if (error != std::errc() || end != field.end()) throw malformed();
    start = comma + 1;
  }
  return values;
}

void Line::require_one_word() const {
  require_whole();
  const Line rest = after_first_word();
  if (!rest.text_.empty()) throw Refusal("expected nothing after " + first_word() + " but got " + rest.quoted());
}

void Line::require_whole() const {
  if (is_cut_) throw Refusal("the line is longer than " + std::to_string(max_length) + " bytes");
}

std::string Line::quoted() const {
  constexpr std::size_t shown = 40;
  std::string start = text_.substr(0, shown);
  std::ranges::replace_if(start, [](unsigned char letter) { return std::isprint(letter) == 0; }, '?');
  return '"' + start + (text_.size() > shown ? "...\"" : "\"");
}

}  // namespace gomoku::engine
