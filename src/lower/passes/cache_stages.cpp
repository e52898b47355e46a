// Caching between calls. What follows only from constants and from shared variables that the function does not update,
// such as a transposed weight, is computed in the first call and again only after one of those variables has changed.

#include <algorithm>
#include <utility>

#include "lower/passes/large_arrays.h"
#include "lower/passes/passes.h"

namespace kroton {
namespace {

/// What follows from a smaller constant is better left to fuse with its readers.
constexpr std::int64_t min_constant_size = 256;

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

/// Whether the stage makes a huge table from small arrays, as attention does. Keeping that would cost too much memory,
/// whereas a tiling region needs only a block of it. What follows from constants alone is held to a lower limit, since
/// every export would carry it.
bool makes_huge_table(StagedVariant& variant, const Stage& stage, bool has_shared_source) {
  constexpr double min_growth = 16;
  const double min_bytes = has_shared_source ? 128 << 20 : 64 << 10;
  double input_bytes = 0;
  for (const BufferId input : variant.roots_read(stage)) input_bytes += likely_bytes(variant, input);
  return likely_bytes(variant, stage.stores().front().buffer) > std::max(min_bytes, min_growth * input_bytes);
}

}  // namespace

void cache_stages(StagedVariant& variant) {
  for (const StagedLeaf& leaf : variant.leaves) variant.arrays[leaf.array].is_cached = leaf.is_cacheable;
  for (ArrayInfo& array : variant.arrays) {
    if (array.constant != nullptr) array.is_cached = array.constant->size() >= min_constant_size;
  }
  if (std::ranges::none_of(variant.arrays, [](const ArrayInfo& array) { return array.is_cached || array.is_table; }))
    return;

  const std::vector<bool> is_plain = plain_temporaries(variant);
  std::vector<int> writers_left(variant.arrays.size());
  variant.for_each_stage([&](const Stage& stage) {
    for (const BufferId array : stage.writes()) ++writers_left[array];
  });
  std::set<BufferId> from_shared;
  for (const StagedLeaf& leaf : variant.leaves) from_shared.insert(leaf.array);
  // Only the stages outside every block count, since they are sure to run.
  for (const Stage& stage : variant.body) {
    if (stage.kernel() == nullptr) continue;
    const BufferId array = stage.stores().front().buffer;
    if (!is_plain[array] || !variant.is_cacheable(*stage.kernel(), stage)) continue;
    if (std::ranges::any_of(stage.reads(), [&](BufferId input) { return from_shared.contains(input); }))
      from_shared.insert(array);
    if (!variant.arrays[array].is_table && makes_huge_table(variant, stage, from_shared.contains(array))) continue;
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
