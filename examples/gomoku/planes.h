#pragma once

// A position as the network sees it.

#include <array>
#include <cstddef>
#include <cstdint>

#include "gomoku/rules.h"

namespace gomoku {

/// The mover's stones, the opponent's, the last move, all ones, and ones if black is to move.
inline constexpr int plane_count = 5;

/// [plane, row, column]
using Planes = std::array<float, std::size_t{plane_count} * point_count>;

/// `last_move` is `pass` if there is none.
inline Planes encode(const Grid& grid, Colour mover, int last_move) {
  enum Plane : std::uint8_t { Own, Opponent, LastMove, Ones, BlackToMove };
  Planes planes{};
  for (int point = 0; point < point_count; ++point) {
    const auto mark = [&](Plane plane) { planes[plane * point_count + point] = 1; };
    if (grid[point] != Colour::None) mark(grid[point] == mover ? Own : Opponent);
    if (point == last_move) mark(LastMove);
    mark(Ones);
    if (mover == Colour::Black) mark(BlackToMove);
  }
  return planes;
}

}  // namespace gomoku
