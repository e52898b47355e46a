#pragma once

// A *schedule* decides how a kernel's points are visited, and writes that as steps of the program. This file has what
// every schedule is given, for any target.

#include <functional>
#include <optional>
#include <string>
#include <unordered_map>

#include "codegen/ir/kernel.h"
#include "codegen/ir/program.h"
#include "codegen/target.h"

namespace kroton::codegen {

/// Gives a likely value for an extent, at least 1. It guides only choices that affect speed, so a wrong estimate cannot
/// make a result wrong.
using Estimator = std::function<std::int64_t(Scalar)>;

/// For each buffer that a product has divided among threads, the number of elements after which the division repeats.
/// That is the buffer's size for a division by rows, and a row's size for a division by columns. Later kernels divide
/// the buffer in the same way, so that it stays in the same cores' caches.
using Divisions = std::unordered_map<BufferId, std::int64_t>;

struct ScheduleContext {
  const Target& target;
  const Estimator& estimate;
  /// Receives the nests as steps, and any scratch buffers that they need.
  Program& program;
  Divisions& divisions;
  /// Receives what the schedule has chosen, in a few words, for the profile.
  std::vector<std::string>& choices;
  Effort effort;
  /// Schedules a kernel at a place that runs less often than the current place. Returns false if the kernel's inputs do
  /// not allow that.
  std::function<bool(const Kernel&)> hoist;
  bool allows_winograd = true;
  /// Whether other parts of a `Fork` may be writing to their own rows of the kernel's results meanwhile.
  bool is_in_fork = false;
  /// On a GPU, the most threads that a block may have. It is a power of two.
  int block_threads = 256;
  /// Whether the buffer lives in the memory of an argument or a shared variable.
  std::function<bool(BufferId)> is_in_leaf{};
  std::function<int()> new_symbol{};
  /// Whether the buffer keeps its value between calls, so that `hoist` can cache what follows from it.
  std::function<bool(BufferId)> is_cached{};
};

}  // namespace kroton::codegen
