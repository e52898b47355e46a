#pragma once

// The game, as training and the engine both know it. The engine includes this folder, so it uses no Kroton.

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

namespace gomoku {

inline constexpr int board_size = 20;
inline constexpr int point_count = board_size * board_size;
/// A move that places no stone.
inline constexpr int pass = -1;

enum class Colour : std::uint8_t { None, Black, White };

/// What is on each point. A point is `board_size * row + column`.
using Grid = std::array<Colour, point_count>;

/// The lines that win.
enum class Rule : std::uint8_t { FiveOrMore, ExactlyFive };

constexpr bool is_on_board(int row, int column) {
  return std::min(row, column) >= 0 && std::max(row, column) < board_size;
}

/// Whether a stone of that colour on the point is, or would be, part of a line that wins.
inline bool wins(const Grid& grid, int point, Colour colour, Rule rule) {
  const auto run = [&](int down, int right) {
    int length = 0;
    for (int row = point / board_size + down, column = point % board_size + right;
         is_on_board(row, column) && grid[board_size * row + column] == colour; row += down, column += right) {
      ++length;
    }
    return length;
  };
  constexpr std::array directions{std::pair(0, 1), std::pair(1, 0), std::pair(1, 1), std::pair(1, -1)};
  return std::ranges::any_of(directions, [&](const auto& direction) {
    const auto [down, right] = direction;
    const int length = run(down, right) + 1 + run(-down, -right);
    return rule == Rule::ExactlyFive ? length == 5 : length >= 5;
  });
}

}  // namespace gomoku
