#pragma once

// Piskvork's .psq records of freestyle Gomoku.

#include <cstddef>
#include <filesystem>
#include <ostream>
#include <stdexcept>
#include <string_view>
#include <vector>

#include "gomoku/rules.h"

namespace gomoku {

struct Game {
  /// Black's first. A point is `board_size * row + column`.
  std::vector<int> moves;
  Colour winner = Colour::None;

  static Colour mover(std::size_t turn) { return turn % 2 == 0 ? Colour::Black : Colour::White; }
  bool operator==(const Game&) const = default;
};

/// Its message is "LINE: CAUSE".
class BrokenRecord : public std::runtime_error {
 public:
  BrokenRecord(int line, std::string_view cause);
};

Game parse_record(std::string_view text);

/// The games of the .psq files at any depth under a folder, in the order of their paths.
/// A record that cannot be used is left out, with a line to `complaints`.
std::vector<Game> read_games(const std::filesystem::path& folder, std::ostream& complaints);

}  // namespace gomoku
