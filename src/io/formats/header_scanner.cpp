#include "io/formats/header_scanner.h"

#include <algorithm>
#include <charconv>

namespace kroton::io {
namespace {

bool is_space(int c) { return c == ' ' || c == '\t' || c == '\n' || c == '\r'; }

bool is_in_word(int c) {
  return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '+' || c == '-' || c == '.';
}

}  // namespace

int HeaderScanner::peek() {
  if (position_ == end_) return no_more;
  if (position_ == block_end_) {
    block_begin_ = position_;
    block_end_ = std::min<std::int64_t>(position_ + std::ssize(block_), end_);
    file_.read(block_begin_, std::span(block_).first(block_end_ - block_begin_));
  }
  return std::to_integer<int>(block_[position_ - block_begin_]);
}

void HeaderScanner::skip_space() {
  while (is_space(peek())) ++position_;
}

bool HeaderScanner::is_next(char symbol) {
  skip_space();
  return peek() == symbol;
}

bool HeaderScanner::accept(char symbol) {
  if (!is_next(symbol)) return false;
  ++position_;
  return true;
}

void HeaderScanner::expect(char symbol) {
  if (!accept(symbol)) refuse_for_lack_of(fmt::format("'{}'", symbol));
}

void HeaderScanner::expect_end() {
  skip_space();
  if (peek() != no_more) refuse_for_lack_of("only spaces");
}

std::string HeaderScanner::word() {
  constexpr std::size_t longest = 64;
  skip_space();
  std::string text;
  for (; is_in_word(peek()); ++position_) {
    if (text.size() == longest) refuse_for_lack_of("a shorter number or word");
    text += static_cast<char>(peek());
  }
  return text;
}

std::string HeaderScanner::string_literal(char quote) {
  if (!accept(quote)) refuse_for_lack_of("a string");
  std::string text(1, quote);
  const auto take = [&] {
    if (peek() < ' ') refuse_for_lack_of("a closing quote");
    text += static_cast<char>(peek());
    ++position_;
    return text.back();
  };
  for (char c = take(); c != quote; c = take()) {
    if (c == '\\') take();
  }
  return text;
}

std::int64_t HeaderScanner::to_size(std::string_view word) const {
  const bool has_leading_zero = word.size() > 1 && word.front() == '0';
  if (word.empty() || has_leading_zero || word.find_first_not_of("0123456789") != std::string_view::npos)
    refuse_for_lack_of("a whole number from 0 up");
  std::int64_t size = 0;
  if (std::from_chars(word.data(), word.data() + word.size(), size).ec != std::errc())
    file_.refuse("the size {} in its header is too large", word);
  return size;
}

void HeaderScanner::refuse_for_lack_of(std::string_view expected) const {
  file_.refuse("its header is malformed: expected {} at byte {}", expected, position_);
}

}  // namespace kroton::io
