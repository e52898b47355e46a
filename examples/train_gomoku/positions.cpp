#include "train_gomoku/positions.h"

#include <algorithm>

namespace gomoku {
namespace {

using kroton::DType;
using kroton::Tensor;

constexpr std::size_t opening_moves = 10;
constexpr std::size_t one_in = 10;
constexpr std::size_t board_floats = std::size_t{plane_count} * point_count;

enum Plane : std::uint8_t { Own, Opponent, LastMove, Ones, BlackToMove };

/// Into zeros.
void encode(const Position& position, std::span<float> board) {
  const auto plane = [&](std::size_t which) { return board.subspan(which * point_count, point_count); };
  const Colour mover = Game::mover(position.turn);
  for (std::size_t turn = 0; turn < position.turn; ++turn) {
    const int point = position.game->moves[turn];
    if (point == pass) continue;
    plane(Game::mover(turn) == mover ? Own : Opponent)[point] = 1;
    if (turn + 1 == position.turn) plane(LastMove)[point] = 1;
  }
  std::ranges::fill(plane(Ones), 1);
  if (mover == Colour::Black) std::ranges::fill(plane(BlackToMove), 1);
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
    : boards(Tensor::zeros({std::ssize(positions), plane_count, board_size, board_size}, DType::Float32)),
      moves(Tensor::empty({std::ssize(positions)}, DType::Int64)),
      results(Tensor::empty({std::ssize(positions)}, DType::Float32)) {
  for (std::size_t i = 0; i < positions.size(); ++i) {
    const Position& position = positions[i];
    encode(position, boards.data<float>().subspan(i * board_floats, board_floats));
    moves.data<std::int64_t>()[i] = position.game->moves[position.turn];
    results.data<float>()[i] = result_for_mover(position);
  }
}

}  // namespace gomoku
