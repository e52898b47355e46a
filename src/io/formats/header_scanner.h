#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "io/formats/input_file.h"

namespace kroton::io {

/// The tokens that JSON and Python's literals share, with any white space before each.
///
/// It reads a block at a time, so a header that is wrong from the start costs little however long it claims to be.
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
  /// From a quote to the next that no backslash precedes, with both.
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
