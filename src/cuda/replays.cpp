#include "cuda/replays.h"

#include <algorithm>
#include <utility>

namespace kroton::cuda {
namespace {

/// Updates that swap with their spares make a few keys of one step.
constexpr std::size_t max_known = 8;
/// A graph takes memory for each, and a loop may have any number.
constexpr std::int64_t max_commands = 20'000;

}  // namespace

void Replays::run(const std::vector<std::int64_t>& key, const std::function<std::int64_t()>& give_commands) {
  const auto found = std::ranges::find(known_, key, &Known::key);
  if (found == known_.end()) {
    // The first run also lets the libraries allocate, which they may not within a graph.
    const std::int64_t commands = give_commands();
    if (commands > 1 && commands <= max_commands) known_.push_front({key});
    if (known_.size() > max_known) known_.pop_back();
    return;
  }
  known_.splice(known_.begin(), known_, found);
  if (!std::exchange(found->was_recorded, true)) found->graph = capture(give_commands);
  if (!found->graph) return void(give_commands());
  gpu_.check(gpu_.driver.launch_graph(found->graph.get(), gpu_.stream), "starting a graph");
}

/// Null if it fails, as it does if any thread waits for the whole device meanwhile. Nothing has run either way.
std::shared_ptr<void> Replays::capture(const std::function<std::int64_t()>& give_commands) {
  const DriverApi& driver = gpu_.driver;
  if (driver.begin_capture(gpu_.stream, relaxed_capture) != 0) return nullptr;
  const bool is_whole = give_commands() >= 0;
  Handle recorded = nullptr;
  if (driver.end_capture(gpu_.stream, &recorded) != 0) return nullptr;
  const std::unique_ptr<void, int (*)(Handle)> owner(recorded, driver.destroy_graph);
  Handle executable = nullptr;
  if (!is_whole || driver.instantiate(&executable, recorded, 0) != 0) return nullptr;
  return {executable, [&gpu = gpu_](Handle graph) {
            const Gpu::Turn turn(gpu);
            gpu.driver.destroy_executable(graph);
          }};
}

}  // namespace kroton::cuda
