#include "team/team.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <filesystem>

namespace examples {

void RunOptions::add_to(CLI::App& app) {
  app.add_option("--batch", batch, "The samples in a step, over all the ranks")->check(CLI::Range(2, 1'000'000));
  app.add_option("--checkpoint", checkpoint,
                 "A file to keep the run's state in; if it exists, the run goes on from it");
  app.add_option("--checkpoint-every", checkpoint_every, "The steps between checkpoints")->check(CLI::PositiveNumber);
}

Run::Run(const mpi::Communicator& world, const std::string& label, std::int64_t steps, RunOptions options,
         const std::string& recipe, std::vector<kroton::CheckpointGroup> state, kroton::List<kroton::Shared> resizable)
    : steps_(steps),
      options_(std::move(options)),
      recipe_(fmt::format("{} --batch {} {}", label, options_.batch, recipe)),
      state_(std::move(state)) {
  if (options_.batch < 2 * world.size()) {
    throw std::invalid_argument(
        fmt::format("--batch must be at least {}, since batch norm needs two samples on each rank", 2 * world.size()));
  }
  state_.push_back({"run", saved_step_});
  if (!options_.checkpoint.empty()) resume(world, std::move(resizable));
  if (world.rank() != 0) return;
  if (done_ > 0) fmt::print("Going on from step {} in {}.\n", done_, options_.checkpoint);
  progress_.emplace(label, steps).skip(done_);
}

void Run::resume(const mpi::Communicator& world, kroton::List<kroton::Shared> resizable) {
  if (world.rank() == 0 && std::filesystem::exists(options_.checkpoint)) {
    const std::string saved =
        load_checkpoint(options_.checkpoint, state_, {.resizable = std::move(resizable)}).metadata["recipe"];
    if (saved != recipe_)
      throw std::invalid_argument(fmt::format("{} is from {}, and this is {}", options_.checkpoint, saved, recipe_));
  } else if (world.rank() == 0) {
    // A file that cannot be written is found out now.
    save_checkpoint(options_.checkpoint, state_, {.metadata = {{"recipe", recipe_}}});
  }
  for (const kroton::CheckpointGroup& group : state_) mpi::broadcast_state(group.state, world);
  done_ = saved_step_.get_value().item<std::int64_t>();
}

void Run::advance(double loss) {
  ++done_;
  if (!progress_) return;
  progress_->advance(loss);
  if (options_.checkpoint.empty() || (done_ % options_.checkpoint_every != 0 && !is_over())) return;
  saved_step_.set_value(done_);
  save_checkpoint(options_.checkpoint, state_, {.metadata = {{"recipe", recipe_}}});
}

}  // namespace examples
