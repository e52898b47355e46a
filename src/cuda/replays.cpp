#include "cuda/replays.h"

#include <algorithm>

namespace kroton::cuda {
namespace {

/// An update that swaps with its back buffer changes addresses from call to call, so one function can have a few keys.
constexpr std::size_t max_known_runs = 8;
/// A CUDA graph takes memory for each command, and a loop may give any number of commands.
constexpr std::int64_t max_commands = 20'000;

}  // namespace

void Replays::run(const std::vector<std::int64_t>& key, const std::function<std::int64_t()>& give_commands) {
  const auto found = std::ranges::find(known_, key, &KnownRun::key);
  if (found == known_.end()) {
    // The first run is not recorded. That lets the libraries allocate, which they may not do inside a CUDA graph.
    const std::int64_t commands = give_commands();
    if (commands > 1 && commands <= max_commands) known_.push_front({key});
    if (known_.size() > max_known_runs) known_.pop_back();
    return;
  }
  known_.splice(known_.begin(), known_, found);
  if (!found->has_tried_capture) {
    found->has_tried_capture = true;
    found->graph = capture(give_commands);
  }
  if (!found->graph) {
    give_commands();
    return;
  }
  gpu_.check(gpu_.driver.launch_graph(found->graph.get(), gpu_.stream), "starting a graph");
}

/// Records the commands as a CUDA graph, without running them. Returns null if recording fails, which happens if any
/// thread waits for the whole device meanwhile.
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
