// Caching between calls. What follows only from shared variables that the function does not update, such as a
// transposed weight, is computed in the first call and again only after one of those variables has changed.

#include <algorithm>
#include <utility>

#include "lower/passes/passes.h"

namespace kroton {
namespace {

/// The arrays of constant size that have memory of their own, and that the caller does not see.
std::vector<bool> plain_temporaries(StagedVariant& variant) {
  std::vector<bool> is_plain;
  for (BufferId id = 0; id < std::ssize(variant.arrays); ++id) {
    const codegen::Buffer& buffer = variant.buffer(id);
    is_plain.push_back(buffer.root == id && buffer.storage != codegen::Buffer::Storage::Table &&
                       !variant.arrays[id].is_state && buffer.count.is_constant());
  }
  variant.for_each_stage([&](const Stage& stage) {
    for (const BufferId base : stage.continues) is_plain[base] = false;
  });
  return is_plain;
}

}  // namespace

void cache_stages(StagedVariant& variant) {
  if (std::ranges::none_of(variant.leaves, &StagedLeaf::is_cacheable)) return;
  for (const StagedLeaf& leaf : variant.leaves) variant.arrays[leaf.array].is_cached = leaf.is_cacheable;

  const std::vector<bool> is_plain = plain_temporaries(variant);
  std::vector<int> writers_left(variant.arrays.size());
  variant.for_each_stage([&](const Stage& stage) {
    for (const BufferId array : stage.writes()) ++writers_left[array];
  });
  // Only the stages outside every block count, since they are sure to run.
  for (const Stage& stage : variant.body) {
    if (stage.kernel() == nullptr) continue;
    const BufferId array = stage.stores().front().buffer;
    if (!is_plain[array] || !variant.is_cacheable(*stage.kernel(), stage)) continue;
    --writers_left[array];
    variant.arrays[array].is_cached = writers_left[array] == 0;
  }

  for (Stage& stage : std::exchange(variant.body, {})) {
    const bool is_cached = stage.kernel() != nullptr && variant.arrays[stage.stores().front().buffer].is_cached;
    StageList& list = is_cached ? variant.precompute : variant.body;
    list.push_back(std::move(stage));
  }
}

}  // namespace kroton
