#pragma once

// The lines that a manager or a person sends.

#include <cstddef>
#include <istream>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace gomoku::engine {

/// Why a command cannot be carried out.
class Refusal : public std::runtime_error {
 public:
  using runtime_error::runtime_error;
};

/// Text whose blanks and letter case do not matter.
class Line {
 public:
  /// In bytes. The rest of a longer line is not kept.
  static constexpr std::size_t max_length = 1000;

  /// The next one that is not blank, or nothing at the end of the input. It never waits for more than that line.
  static std::optional<Line> read(std::istream& in);

  /// In upper case.
  std::string first_word() const;
  Line after_first_word() const;

  /// The comma-separated integers. Refuses the line unless there is one for each name in `form`, such as "x,y".
  std::vector<int> integers(std::string_view form) const;
  /// Refuses the line if a word follows the first.
  void require_one_word() const;
  /// Refuses the line if it was too long.
  void require_whole() const;

  /// Short and printable, for a message.
  std::string quoted() const;

 private:
  Line(std::string_view text, bool is_cut);

  std::string text_;
  bool is_cut_;
};

}  // namespace gomoku::engine
