// How many launches the benchmarks' training steps take on a GPU.

#include "benchmarks/step.h"
#include "cuda/stand_in/stand_in.h"
#include "support/helpers.h"

namespace kroton::testing {
namespace {

TEST_CASE("a training step takes few launches") {
  const auto [name, limit] =
      GENERATE(table<std::string, int>({{"gomoku_train", 150}, {"transformer", 70}, {"lstm", 20}, {"mlp", 15}}));
  const ScopedConfig flags("device=cuda");
  use_stand_in({.runs_commands = false});
  const bench::Workload workload = bench::make_workload(name);
  bench::Step step(workload);
  const std::int64_t before = stand_in_counts().commands;
  step();
  CAPTURE(name);
  CHECK(stand_in_counts().commands - before < limit);
}

}  // namespace
}  // namespace kroton::testing
