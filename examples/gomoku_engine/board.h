#pragma once

// The position with the engine to move, and its choice of a move.

#include <array>
#include <functional>
#include <vector>

#include "gomoku/planes.h"
#include "gomoku/rules.h"

namespace gomoku::engine {

/// For each point; higher is better. Only their order counts, so logits will do.
using Scores = std::array<float, point_count>;
using Policy = std::function<Scores(const Planes&)>;

/// A manager says whose a stone is, and never its colour.
enum class Side : std::uint8_t { Own, Opponent };

class Board {
 public:
  /// On a free point.
  void place(int point, Side side) { stones_.push_back({point, side}); }
  void remove(int point);

  bool is_free(int point) const;
  bool is_empty() const { return stones_.empty(); }
  bool is_full() const { return stones_.size() == point_count; }

  /// The last move is the opponent's latest stone.
  Planes planes() const;

  /// The policy's best of the moves that win; else of those that block a win; else of all. The board must not be full.
  int choose_move(const Policy& policy, Rule rule) const;

 private:
  struct Stone {
    int point;
    Side side;
  };

  Colour colour_of(Side side) const;
  Grid grid() const;
  std::vector<int> candidates(Rule rule) const;

  /// In the order in which they were placed.
  std::vector<Stone> stones_;
};

}  // namespace gomoku::engine
