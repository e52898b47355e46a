#include <kroton/shared.h>

#include <algorithm>

#include "lower/passes/nesting.h"
#include "lower/passes/passes.h"

namespace kroton {
namespace {

/// The arrays that only plain kernels write, and that the caller does not see.
std::vector<bool> keepable_arrays(StagedVariant& variant) {
  std::vector<bool> is_keepable;
  for (BufferId id = 0; id < std::ssize(variant.arrays); ++id) {
    const codegen::Buffer& buffer = variant.buffer(id);
    is_keepable.push_back(buffer.root == id && buffer.storage != codegen::Buffer::Storage::Table &&
                          !variant.arrays[id].is_state && buffer.count.is_constant());
  }
  for (const Stage& stage : variant.stages) {
    for (const BufferId base : stage.continues) is_keepable[base] = false;
  }
  return is_keepable;
}

}  // namespace

void cache_stages(StagedVariant& variant) {
  const std::vector<Variable>& leaves = variant.request.leaves;
  for (std::size_t i = 0; i < leaves.size(); ++i) variant.arrays[variant.leaves[i]].is_cached = is_shared(leaves[i]);
  for (const int leaf : variant.request.borrowed_leaves) variant.arrays[variant.leaves[leaf]].is_cached = false;
  for (const std::optional<int> leaf : variant.request.updated_leaves) {
    if (leaf) variant.arrays[variant.leaves[*leaf]].is_cached = false;
  }
  if (std::ranges::none_of(variant.arrays, &ArrayInfo::is_cached)) return;

  std::vector<Stage>& stages = variant.stages;
  const Nesting nesting = Nesting::of<Closing>(stages, &Stage::work);
  const std::vector<bool> is_keepable = keepable_arrays(variant);
  std::vector<int> writers_left(variant.arrays.size());
  for (const Stage& stage : stages) {
    for (const codegen::Store& store : stage.stores()) ++writers_left[store.buffer];
  }
  for (int i = 0; i < std::ssize(stages); ++i) {
    const Kernel* kernel = stages[i].kernel();
    if (kernel == nullptr || !nesting.always_precedes(i, static_cast<int>(stages.size()))) continue;
    const BufferId array = kernel->stores.front().buffer;
    if (is_keepable[array] && variant.is_cached(*kernel) && --writers_left[array] == 0)
      variant.arrays[array].is_cached = true;
  }

  const auto is_prepared = [&](const Stage& stage) {
    return stage.kernel() && variant.arrays[stage.stores().front().buffer].is_cached;
  };
  for (Stage& stage : stages) stage.epoch = is_prepared(stage) ? preparation_epoch : stage.epoch;
  std::ranges::stable_partition(stages, is_prepared);
}

}  // namespace kroton
