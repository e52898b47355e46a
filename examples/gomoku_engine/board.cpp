#include "gomoku_engine/board.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace gomoku::engine {

void Board::remove(int point) {
  std::erase_if(stones_, [&](const Stone& stone) { return stone.point == point; });
}

bool Board::is_free(int point) const { return std::ranges::find(stones_, point, &Stone::point) == stones_.end(); }

// Black moves first, so the side to move is white when it is a stone behind.
Colour Board::colour_of(Side side) const {
  const bool is_behind = 2 * std::ranges::count(stones_, Side::Own, &Stone::side) < std::ssize(stones_);
  const Side white = is_behind ? Side::Own : Side::Opponent;
  return side == white ? Colour::White : Colour::Black;
}

Grid Board::grid() const {
  const Colour own = colour_of(Side::Own), opponent = colour_of(Side::Opponent);
  Grid grid{};
  for (const Stone& stone : stones_) grid[stone.point] = stone.side == Side::Own ? own : opponent;
  return grid;
}

Planes Board::planes() const {
  const auto last = std::ranges::find(stones_.rbegin(), stones_.rend(), Side::Opponent, &Stone::side);
  return encode(grid(), colour_of(Side::Own), last == stones_.rend() ? pass : last->point);
}

std::vector<int> Board::candidates(Rule rule) const {
  const Grid colours = grid();
  const Colour own = colour_of(Side::Own), opponent = colour_of(Side::Opponent);
  std::vector<int> winning, blocking, legal;
  for (int point = 0; point < point_count; ++point) {
    if (colours[point] != Colour::None) continue;
    if (wins(colours, point, own, rule)) winning.push_back(point);
    if (wins(colours, point, opponent, rule)) blocking.push_back(point);
    legal.push_back(point);
  }
  if (!winning.empty()) return winning;
  if (!blocking.empty()) return blocking;
  return legal;
}

int Board::choose_move(const Policy& policy, Rule rule) const {
  const std::vector<int> points = candidates(rule);
  if (points.size() == 1) return points.front();
  const Scores scores = policy(planes());
  // A NaN loses no comparison, so one that came first would be chosen.
  return *std::ranges::max_element(points, {}, [&](int point) {
    return std::isnan(scores[point]) ? -std::numeric_limits<float>::infinity() : scores[point];
  });
}

}  // namespace gomoku::engine
