// Trains a Gomoku engine's residual network on tournament games.

#include <fmt/core.h>
#include <kroton/kroton.h>

#include <CLI/CLI.hpp>
#include <fstream>
#include <iostream>
#include <random>

#include "support/progress.h"
#include "train_gomoku/network.h"
#include "train_gomoku/positions.h"

namespace gomoku {
namespace {

constexpr std::size_t batch_size = 64;

struct Settings {
  std::string games;
  int steps = 1000;
  std::string out = "gomoku.bin";
  std::uint64_t seed = 1;
};

/// The inputs for a batch, and how well the network does on it.
struct Scores {
  Scores(const Network& network, nn::Phase phase) {
    const auto [policy, value] = network(boards, phase);
    policy_loss = nn::cross_entropy(policy, moves);
    value_loss = nn::mse_loss(value, results);
    top_1 = kr::mean(kr::argmax(policy, {.axis = 1}) == moves);
  }

  kr::Variable boards = kr::ftensor4("boards"), moves = kr::lvector("moves"), results = kr::fvector("results");
  kr::Variable policy_loss, value_loss, top_1;
};

void train(const Network& network, const std::vector<Position>& positions, const Settings& settings) {
  const Scores scores(network, nn::training);
  const kr::Variable loss = scores.policy_loss + scores.value_loss;
  const nn::SGD sgd(network.parameters(), {.rate = 0.01, .momentum = 0.9, .weight_decay = 1e-4});
  const auto step = kr::function({scores.boards, scores.moves, scores.results}, loss, {.updates = sgd.minimize(loss)});

  std::mt19937_64 random(settings.seed);
  std::vector<Position> drawn(batch_size);
  examples::Progress progress("gomoku", settings.steps);
  for (int i = 0; i < settings.steps; ++i) {
    for (Position& position : drawn) position = positions[random() % positions.size()];
    const Batch batch(drawn);
    progress.advance(step(batch.boards, batch.moves, batch.results)[0].item<double>());
  }
}

void test(const Network& network, std::span<const Position> positions) {
  const Scores scores(network, nn::evaluation);
  const kr::InOptions any_count{.free_axes = {0}};
  const auto score = kr::function({{scores.boards, any_count}, {scores.moves, any_count}, {scores.results, any_count}},
                                  {scores.policy_loss, scores.value_loss, scores.top_1});
  std::array<double, 3> means{};
  for (std::size_t first = 0; first < positions.size(); first += batch_size) {
    const std::size_t count = std::min(batch_size, positions.size() - first);
    const Batch batch(positions.subspan(first, count));
    const kr::Outputs of_batch = score(batch.boards, batch.moves, batch.results);
    for (std::size_t i = 0; i < means.size(); ++i) means[i] += of_batch[i].item<double>() * count / positions.size();
  }
  fmt::print("policy loss {:.3f}, value loss {:.3f}\ntop-1 {:.3f}\n", means[0], means[1], means[2]);
}

void run(const Settings& settings) {
  const std::vector<Game> games = read_games(settings.games, std::cerr);
  if (games.empty()) throw std::runtime_error(fmt::format("there is no usable .psq record under {}", settings.games));
  const auto [training, testing] = split(games);
  fmt::print("{} games: {} positions to train on, {} to test on\n", games.size(), training.size(), testing.size());
  if (training.empty() || testing.empty()) {
    throw std::runtime_error("too few games: training and testing each need one of more than ten moves");
  }
  // Found out now, and not after the training.
  if (!std::ofstream(settings.out, std::ios::app)) throw std::runtime_error("cannot write " + settings.out);

  nn::Initializer init(settings.seed);
  const Network network(init);
  train(network, training, settings);
  write_resn(network, settings.out);
  fmt::print("The network is in {}.\n", settings.out);
  test(network, testing);
}

}  // namespace
}  // namespace gomoku

int main(int argc, char** argv) try {
  gomoku::Settings settings;
  CLI::App app("Trains a residual network to predict the moves and results of Gomoku games.", "train_gomoku");
  app.option_defaults()->always_capture_default();
  app.add_option("GAMES", settings.games, "A folder with .psq records of 20x20 games, at any depth")
      ->required()
      ->check(CLI::ExistingDirectory);
  app.add_option("--steps", settings.steps, "How many batches of 64 to train on")->check(CLI::Range(0, 100'000'000));
  app.add_option("--out", settings.out, "The RESN file to write");
  app.add_option("--seed", settings.seed, "For the first weights and the batches")->check(CLI::NonNegativeNumber);
  CLI11_PARSE(app, argc, argv);
  gomoku::run(settings);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "train_gomoku: " << error.what() << '\n';
  return 2;
}
