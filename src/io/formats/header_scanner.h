#pragma once

// The tokenizer for the headers of safetensors files (JSON) and of .npy files (a Python literal).

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "io/formats/input_file.h"

namespace kroton::io {

/// Reads the tokens that JSON and Python's literals have in common, skipping any white space before each token.
///
/// The scanner reads a block at a time. So a header that is wrong from the start costs little, whatever length the file
/// gives for it.
class HeaderScanner {
 public:
  HeaderScanner(const Input& file, std::int64_t offset, std::int64_t length)
      : file_(file), position_(offset), end_(offset + length), block_begin_(offset), block_end_(offset) {}

  bool is_next(char symbol);
  /// Takes the symbol if it is next.
  bool accept(char symbol);
  void expect(char symbol);
  void expect_end();

  /// A number or a keyword, which may be empty.
  std::string word();
  /// The text from a quote to the next unescaped quote, including both quotes.
  std::string string_literal(char quote);
  /// A word's value as an extent or an offset.
  std::int64_t to_size(std::string_view word) const;

  [[noreturn]] void refuse_for_lack_of(std::string_view expected) const;

 private:
  static constexpr int no_more = -1;

  int peek();
  void skip_space();

  const Input& file_;
  std::int64_t position_;
  std::int64_t end_;
  std::int64_t block_begin_;
  std::int64_t block_end_;
  std::array<std::byte, 16384> block_{};
};

}  // namespace kroton::io
