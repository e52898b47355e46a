#include "train_gomoku/positions.h"

#include <algorithm>

namespace gomoku {
namespace {

using kroton::DType;
using kroton::Tensor;

constexpr std::size_t opening_moves = 10;
constexpr std::size_t one_in = 10;

Planes planes_of(const Position& position) {
  Grid grid{};
  int last_move = pass;
  for (std::size_t turn = 0; turn < position.turn; ++turn) {
    last_move = position.game->moves[turn];
    if (last_move != pass) grid[last_move] = Game::mover(turn);
  }
  return encode(grid, Game::mover(position.turn), last_move);
}

float result_for_mover(const Position& position) {
  if (position.game->winner == Colour::None) return 0;
  return position.game->winner == Game::mover(position.turn) ? 1 : -1;
}

}  // namespace

Split split(const std::vector<Game>& games) {
  Split parts;
  std::size_t set_aside = 0;
  for (std::size_t index = 0; index < games.size(); ++index) {
    const Game& game = games[index];
    for (std::size_t turn = opening_moves; turn < game.moves.size(); ++turn) {
      if (game.moves[turn] == pass) continue;
      if (index % one_in != 0) {
        parts.training.push_back({&game, turn});
      } else if (set_aside++ % one_in == 0) {
        parts.test.push_back({&game, turn});
      }
    }
  }
  return parts;
}

Batch::Batch(std::span<const Position> positions)
    : boards(Tensor::empty({std::ssize(positions), plane_count, board_size, board_size}, DType::Float32)),
      moves(Tensor::empty({std::ssize(positions)}, DType::Int64)),
      results(Tensor::empty({std::ssize(positions)}, DType::Float32)) {
  for (std::size_t i = 0; i < positions.size(); ++i) {
    const Position& position = positions[i];
    const Planes planes = planes_of(position);
    std::ranges::copy(planes, boards.data<float>().subspan(i * planes.size()).begin());
    moves.data<std::int64_t>()[i] = position.game->moves[position.turn];
    results.data<float>()[i] = result_for_mover(position);
  }
}

}  // namespace gomoku
