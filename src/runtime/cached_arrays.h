#pragma once

// Keeps the arrays that a variant precomputes from shared variables, such as packed weights, and tracks when they must
// be computed again.

#include <cstdint>
#include <span>
#include <vector>

#include "graph/shared/shared_value.h"
#include "lower/ir/call_plan.h"

namespace kroton {

/// The arrays that one variant caches in one workspace, and the versions of the variables that they were computed from.
class CachedArrays {
 public:
  CachedArrays(const CallPlan& plan, std::span<const Variable> leaves);

  /// Sets the symbols that tell a run which precompute blocks are out of date. The run must follow, because those
  /// blocks now count as up to date.
  void mark_stale(std::span<std::int64_t> symbols);
  /// Makes every block out of date. Call it after a run that may not have finished the blocks.
  void forget();

  /// One tensor for each of the variant's cached arrays. The workspace allocates them on its own device.
  std::vector<Tensor> memory;
  /// How many calls in a row other variants have served.
  int idle_calls = 0;

 private:
  struct Watch {
    int symbol;
    const Tensor* value;
    const Version* version;
    std::uint64_t seen;
  };

  const CallPlan& plan_;
  std::vector<Watch> watches_;
  bool are_all_stale_ = true;
};

}  // namespace kroton
