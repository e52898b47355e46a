#pragma once

// Estimates how long a call would take on more cores than the machine has, from the time that each of its tasks takes.

#include <array>
#include <vector>

#include "codegen/abi.h"

namespace kroton {

class CoreModel {
 public:
  static constexpr std::array<int, 3> core_counts{1, 16, 64};
  /// For each count of cores.
  using Seconds = std::array<double, core_counts.size()>;

  /// Does what `codegen::parallel_for` does, and times each task.
  void run_tasks(int threads, codegen::Task task, void* frame, std::int64_t count);
  /// The estimates for the call that has just taken this long. The model then starts afresh.
  Seconds finish_call(double seconds);

 private:
  std::vector<double> task_seconds_;
  /// How much longer than on this machine the call's tasks would have taken.
  Seconds differences_{};
};

}  // namespace kroton
