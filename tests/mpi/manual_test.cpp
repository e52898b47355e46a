#include <kroton/nn.h>

#include <future>

#include "mpi/world.h"
#include "support/helpers.h"
#include "support/scratch_folder.h"

namespace kr = kroton;

TEST_CASE("the manual's way to resume gives every rank what rank 0 saved") {
  const kr::mpi::Communicator& world = kr::testing::world();
  kr::nn::Initializer init(1);
  const kr::nn::Linear model(init, 2, 2);
  const kr::nn::SGD sgd(model.parameters(), {.rate = 0.1});
  const kr::Shared position_in_data = kr::shared(7.0 + world.rank());
  const kr::testing::ScratchFolder folder;
  const std::filesystem::path file = folder / "run.safetensors";
  kr::save_checkpoint(file, {{"model", model}, {"optimizer", sgd}, {"position", position_in_data}});
  position_in_data.set_value(0.0);
  const bool resumes = true;
#include "mpi-2.inc"
  CHECK(position_in_data.get_value().item<double>() == 7);
}

TEST_CASE("the manual's communicator for a pool serves another thread on each rank") {
#include "mpi-3.inc"
  const kr::Function count = kr::function({}, kr::mpi::all_reduce(kr::constant(1.0), pooled));
  const std::launch where = pooled.rank() == 0 ? std::launch::deferred : std::launch::async;
  CHECK(std::async(where, count).get()[0].item<int>() == pooled.size());
}
