#pragma once

// Records a call's GPU commands as a CUDA graph, so that later calls start all the commands with one launch.

#include <functional>
#include <list>

#include "cuda/gpu.h"

namespace kroton::cuda {

/// Turns a run into a CUDA graph when the run recurs.
class Replays {
 public:
  explicit Replays(Gpu& gpu) : gpu_(gpu) {}

  /// Runs the commands. `key` must hold everything that determines them. `give_commands` returns the number of commands
  /// that it gave, or a negative number if it failed. It is not called if a CUDA graph already holds the commands. The
  /// caller must hold a `Gpu::Turn`.
  void run(const std::vector<std::int64_t>& key, const std::function<std::int64_t()>& give_commands);

 private:
  struct KnownRun {
    std::vector<std::int64_t> key;
    bool has_tried_capture = false;
    std::shared_ptr<void> graph{};
  };

  std::shared_ptr<void> capture(const std::function<std::int64_t()>& give_commands);

  Gpu& gpu_;
  /// The most recently used run comes first.
  std::list<KnownRun> known_;
};

}  // namespace kroton::cuda
