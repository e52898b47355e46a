// Trains a Gomoku engine's residual network on tournament games, alone or under mpirun.

#include <fmt/format.h>
#include <kroton/kroton.h>

#include <CLI/CLI.hpp>
#include <fstream>
#include <iostream>
#include <random>
#include <sstream>

#include "team/team.h"
#include "train_gomoku/network.h"
#include "train_gomoku/positions.h"

namespace gomoku {
namespace {

namespace mpi = kroton::mpi;

constexpr std::size_t tested_at_once = 64;

struct Settings {
  std::string games;
  int steps = 1000;
  std::string out = "gomoku.bin";
  std::uint64_t seed = 1;
  examples::RunOptions run;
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

void train(const Network& network, const std::vector<Position>& positions, const Settings& settings,
           const mpi::Communicator& world) {
  const Scores scores(network, nn::training);
  const nn::SGD sgd(network.parameters(), {.rate = 0.01, .momentum = 0.9, .weight_decay = 1e-4});
  const auto [loss, updates] = mpi::data_parallel(sgd, scores.policy_loss + scores.value_loss, scores.moves, world);
  const auto step = kr::function({scores.boards, scores.moves, scores.results}, loss, {.updates = updates});

  examples::Run run(world, "gomoku", settings.steps, settings.run,
                    fmt::format("--seed {} on {} positions", settings.seed, positions.size()),
                    {{"model", network}, {"optimizer", sgd}});
  // Every rank draws the whole batch, and takes its own share.
  std::vector<Position> drawn(settings.run.batch);
  std::mt19937_64 random(settings.seed);
  random.discard(run.steps_done() * drawn.size());
  while (!run.is_over()) {
    for (Position& position : drawn) position = positions[random() % positions.size()];
    const Batch batch(examples::share_of(drawn, world));
    run.advance(step(batch.boards, batch.moves, batch.results)[0].item<double>());
  }
  // Batch norm's running statistics have followed each rank's own samples.
  mpi::broadcast_state(network, world);
}

/// The means of the policy's loss, the value's loss and top-1.
std::vector<double> test(const Network& network, const std::vector<Position>& positions,
                         const mpi::Communicator& world) {
  const Scores scores(network, nn::evaluation);
  const kr::InOptions any_count{.free_axes = {0}};
  const auto score = kr::function({{scores.boards, any_count}, {scores.moves, any_count}, {scores.results, any_count}},
                                  {scores.policy_loss, scores.value_loss, scores.top_1});
  const std::span<const Position> own = examples::share_of(positions, world);
  std::vector<double> means(3);
  for (std::size_t first = 0; first < own.size(); first += tested_at_once) {
    const std::size_t count = std::min(tested_at_once, own.size() - first);
    const Batch batch(own.subspan(first, count));
    const kr::Outputs of_batch = score(batch.boards, batch.moves, batch.results);
    for (std::size_t i = 0; i < means.size(); ++i) means[i] += of_batch[i].item<double>() * count / positions.size();
  }
  return mpi::all_reduce(kr::constant(means), world).eval().to_vector<double>();
}

int run(const Settings& settings, const mpi::Communicator& world) {
  const bool leads = world.rank() == 0;
  std::ostringstream unheard;
  const std::vector<Game> games = read_games(settings.games, leads ? std::cerr : unheard);
  if (games.empty()) throw std::runtime_error(fmt::format("there is no usable .psq record under {}", settings.games));
  const auto [training, testing] = split(games);
  if (leads)
    fmt::print("{} games: {} positions to train on, {} to test on\n", games.size(), training.size(), testing.size());
  if (training.empty() || testing.empty()) {
    throw std::runtime_error("too few games: training and testing each need one of more than ten moves");
  }
  // Found out now, and not after the training.
  if (leads && !std::ofstream(settings.out, std::ios::app)) throw std::runtime_error("cannot write " + settings.out);

  nn::Initializer init(settings.seed);
  const Network network(init);
  train(network, training, settings, world);
  if (leads) {
    write_resn(network, settings.out);
    fmt::print("The network is in {}.\n", settings.out);
  }
  const std::vector<double> means = test(network, testing, world);
  if (leads) fmt::print("policy loss {:.3f}, value loss {:.3f}\ntop-1 {:.3f}\n", means[0], means[1], means[2]);
  return 0;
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
  app.add_option("--steps", settings.steps, "How many batches to train on")->check(CLI::Range(0, 100'000'000));
  app.add_option("--out", settings.out, "The RESN file to write");
  app.add_option("--seed", settings.seed, "For the first weights and the batches")->check(CLI::NonNegativeNumber);
  settings.run.add_to(app);
  CLI11_PARSE(app, argc, argv);
  return kroton::mpi::run([&](const kroton::mpi::Communicator& world) { return gomoku::run(settings, world); });
} catch (const std::exception& error) {
  std::cerr << "train_gomoku: " << error.what() << '\n';
  return 2;
}
