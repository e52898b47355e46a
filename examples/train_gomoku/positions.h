#pragma once

// From games to the tensors that the network learns from.

#include <kroton/tensor.h>

#include <span>
#include <vector>

#include "gomoku/planes.h"
#include "train_gomoku/records.h"

namespace gomoku {

/// The board before one of a game's moves. The game must outlive it.
struct Position {
  const Game* game;
  std::size_t turn;
};

struct Split {
  std::vector<Position> training;
  std::vector<Position> test;
};

/// Every tenth game, from the first, is set aside, and every tenth position of those is the test.
/// A game's first ten moves are left out, since tournaments prescribe the openings.
Split split(const std::vector<Game>& games);

struct Batch {
  explicit Batch(std::span<const Position> positions);

  /// float32 [position, plane, row, column]
  kroton::Tensor boards;
  /// The int64 points that were played.
  kroton::Tensor moves;
  /// float32, for the mover: 1, 0 or -1.
  kroton::Tensor results;
};

}  // namespace gomoku
