#include "runtime/cached_arrays.h"

#include <limits>

namespace kroton {
namespace {

constexpr auto no_version = std::numeric_limits<std::uint64_t>::max();

}  // namespace

CachedArrays::CachedArrays(const LoweredVariant& lowered, std::span<const Variable> leaves)
    : memory(lowered.cached.size()), lowered_(lowered) {
  for (const PrecomputeBlock& preparation : lowered.precompute_blocks) {
    for (const int leaf : preparation.leaves)
      watches_.push_back(
          {preparation.stale_symbol, &host_side_of(leaves[leaf]), &version_of(leaves[leaf]), no_version});
  }
}

void CachedArrays::forget() {
  for (Watch& watch : watches_) watch.seen = no_version;
}

void CachedArrays::mark_stale(std::span<std::int64_t> symbols) {
  for (const PrecomputeBlock& preparation : lowered_.precompute_blocks) symbols[preparation.stale_symbol] = 0;
  for (Watch& watch : watches_) {
    // The owner of borrowed memory writes to it unseen.
    if (!watch.version->is_still(watch.seen) || watch.value->is_view()) symbols[watch.symbol] = 1;
  }
}

}  // namespace kroton
