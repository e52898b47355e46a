#include "runtime/cached_arrays.h"

#include <limits>

namespace kroton {
namespace {

constexpr auto no_version = std::numeric_limits<std::uint64_t>::max();

}  // namespace

CachedArrays::CachedArrays(const CallPlan& plan, std::span<const Variable> leaves)
    : memory(plan.cached.size()), plan_(plan) {
  for (const PrecomputeBlock& block : plan.precompute_blocks) {
    for (const int leaf : block.leaves)
      watches_.push_back({block.stale_symbol, &host_side_of(leaves[leaf]), &version_of(leaves[leaf]), no_version});
  }
}

void CachedArrays::forget() { are_all_stale_ = true; }

void CachedArrays::mark_stale(std::span<std::int64_t> symbols) {
  for (const PrecomputeBlock& block : plan_.precompute_blocks) symbols[block.stale_symbol] = are_all_stale_ ? 1 : 0;
  are_all_stale_ = false;
  for (Watch& watch : watches_) {
    const bool is_unchanged = watch.version->is_still(watch.seen);
    // The owner of borrowed memory can write to it without changing the version.
    if (!is_unchanged || watch.value->is_view()) symbols[watch.symbol] = 1;
  }
}

}  // namespace kroton
