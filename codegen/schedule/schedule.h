#pragma once

// From kernels to loop nests, by fixed schedules.

#include <functional>
#include <optional>
#include <unordered_map>

#include "codegen/ir/kernel.h"
#include "codegen/ir/program.h"
#include "codegen/target.h"

namespace kroton::codegen {

/// A likely value for an extent, at least 1. It steers choices of speed, and a wrong one costs only speed.
using Estimator = std::function<std::int64_t(Scalar)>;

/// For each buffer that a product has divided among threads, after how many elements the division repeats: the buffer's
/// size if by rows, a row's if by columns. Later kernels divide it alike, so that it stays in the same cores' caches.
using Divisions = std::unordered_map<BufferId, std::int64_t>;

struct ScheduleContext {
  const Target& target;
  const Estimator& estimate;
  /// Receives the nests as steps, and any scratch buffers that they need.
  Program& program;
  Divisions& divisions;
  Effort effort;
  /// Schedules a kernel at a place that runs less often than the present one, if its inputs allow. Says whether they
  /// do.
  std::function<bool(const Kernel&)> hoist;
  bool allows_winograd = true;
  /// Whether other parts of a `Fork` may be writing to their own rows of the kernel's results meanwhile.
  bool is_in_fork = false;
  /// Whether the buffer lives in the memory of an argument or a shared variable.
  std::function<bool(BufferId)> is_in_leaf{};
  std::function<int()> new_symbol{};
};

/// For a CPU; see also `gpu::schedule`.
void schedule(Kernel kernel, const ScheduleContext& context);

/// Roughly how long the kernel takes on one core.
double likely_cycles(const Kernel& kernel, const Target& target, const Estimator& estimate);

/// Whether the kernel's first axis is long enough, and its rows short enough, for `schedule_by_rows`.
bool can_go_by_rows(const Kernel& kernel, const Target& target, const Estimator& estimate);

/// Makes one nest of kernels with the same first axis, which read only the same row of what the others write.
/// Nothing else reads the `internal` buffers.
void schedule_by_rows(std::vector<Kernel> passes, std::span<const BufferId> internal, const ScheduleContext& context);

/// The reduction as a product, if it is one that is worth register tiles. Elementwise work can then join its stores.
std::optional<Kernel> as_product(const Kernel& reduction, const Estimator& estimate);

/// Reorders a reduction's axes to those of the array that it reads, outermost first.
void follow_memory_order(Kernel& reduction, const Estimator& estimate);

}  // namespace kroton::codegen
