#include "lower/passes/undo.h"

#include <algorithm>
#include <utility>

#include "lower/analysis/overwriting.h"
#include "lower/passes/region_builder.h"

namespace kroton {

bool can_undo_changes(StagedVariant& variant, BufferId root, const Stage& copy) {
  // Saving a point takes its offset and its element, one at a time. Copying takes whole vectors.
  constexpr std::int64_t elements_per_point = 16;
  // A GPU goes on after a failed check, and its kernels decide for themselves whether to write.
  if (variant.options.target.has_gpu) return false;
  std::int64_t points = 0;
  for (const Stage& stage : variant.body) {
    if (&stage == &copy || !variant.roots_written(stage).contains(root)) continue;
    const Kernel* const kernel = stage.kernel();
    if (kernel == nullptr) return false;
    const auto changes_root = [&](const codegen::Store& store) {
      return variant.root_of(store.buffer) == root && !is_copy_onto_itself(variant, *kernel, store);
    };
    if (std::ranges::none_of(kernel->stores, changes_root)) continue;
    if (kernel->kind != Kernel::Kind::Scatter || has_dynamic_size(variant, stage)) return false;
    const std::optional<std::int64_t> count = variant.symbols.likely(kernel->count(kernel->all_axes()));
    if (!count) return false;
    points += *count;
  }
  return points * elements_per_point <= variant.symbols.estimate(variant.buffer(root).count);
}

void undo_scatters_on_failure(StagedVariant& variant, const std::set<BufferId>& roots) {
  codegen::ScalarPool& pool = variant.pool();
  for (Stage& stage : std::exchange(variant.body, {})) {
    StageList undoing;
    for (const codegen::Store& store : stage.continues.empty() ? std::span<const codegen::Store>() : stage.stores()) {
      if (!roots.contains(variant.root_of(store.buffer))) continue;
      const Kernel& scatter = *stage.kernel();
      const DType dtype = store.value.dtype();
      const BufferId offsets = variant.add_array(DType::Int64, {.extents = scatter.extents});
      const BufferId elements = variant.add_array(dtype, {.extents = scatter.extents});
      const Scalar point = scatter.position(scatter.all_axes());
      const Scalar before = pool.load(dtype, variant.root_of(store.buffer), store.offset);
      variant.body.push_back({.work = Kernel{.extents = scatter.extents,
                                             .stores = {{offsets, point, store.offset}, {elements, point, before}}},
                              .computes = stage.computes,
                              .checked_reads = stage.checked_reads});

      const Scalar each = pool.index(0);
      const codegen::Store restore{store.buffer, pool.load(DType::Int64, offsets, each),
                                   pool.load(dtype, elements, each)};
      undoing.push_back(
          {.work = Kernel{Kernel::Kind::Scatter, {scatter.count(scatter.all_axes())}, codegen::axis_bit(0), {restore}},
           .continues = {store.buffer}});
    }
    variant.body.push_back(std::move(stage));
    if (!undoing.empty()) variant.body.push_back({IfBlock{pool.constant(DType::Bool, true), std::move(undoing), true}});
  }
}

}  // namespace kroton
