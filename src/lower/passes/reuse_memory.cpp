// In-place memory. A kernel may write its result over an array that nothing reads afterwards, and an update over the
// shared variable that it replaces. That saves memory traffic, and turns some copies into nothing.

#include <algorithm>
#include <unordered_map>

#include "lower/analysis/lifetimes.h"
#include "lower/analysis/overwriting.h"
#include "lower/passes/passes.h"
#include "lower/passes/undo.h"

namespace kroton {
namespace {

using codegen::Buffer;
using codegen::Store;

/// Goes from the last stage to the first, so that a result's memory reaches back along a chain of in-place kernels.
class MemoryReuse {
 public:
  explicit MemoryReuse(StagedVariant& variant)
      : variant_(variant), lifetimes_(variant), result_at_(variant.arrays.size(), -1) {
    for (BufferId id = 0; id < std::ssize(variant.arrays); ++id)
      first_write_.push_back(lifetimes_.changes_of(id).first);
    for (int i = 0; i < std::ssize(variant.results); ++i) result_at_[root_of(variant.results[i].array)] = i;
    variant.for_each_stage([&](const Stage& stage) {
      const auto* region = stage.as<TiledBlock>();
      if (region != nullptr && region->blocking == TiledBlock::Blocking::BySize) {
        for (const Stage& inner : region->body) region_of_[&inner] = lifetimes_.span_of(stage);
      }
      if (variant.may_fail(stage)) last_failure_ = std::max(last_failure_, lifetimes_.span_of(stage).last);
    });
    // The caller copies such a result after the run, which can fail for want of memory.
    if (std::ranges::any_of(variant.lowered.results, &ResultPlan::is_data_dependent))
      last_failure_ = lifetimes_.after_all();
  }

  void run() {
    for (int position = lifetimes_.after_all(); position >= 0; --position) {
      const Stage* stage = lifetimes_.stage_at(position);
      if (stage == nullptr) continue;
      const std::vector<Scalar> loads = stage->accesses();
      for (const Store& store : stage->stores()) {
        if (first_write_[root_of(store.buffer)] == position) find_memory(position, store, loads);
      }
    }
    variant_.for_each_stage([&](Stage& stage) {
      if (Kernel* kernel = stage.kernel())
        std::erase_if(kernel->stores,
                      [&](const Store& store) { return is_copy_onto_itself(variant_, *kernel, store); });
    });
    variant_.remove_empty_stages();
    variant_.flatten_aliases();
    if (!to_undo_.empty()) undo_scatters_on_failure(variant_, to_undo_);
  }

 private:
  BufferId root_of(BufferId id) { return variant_.root_of(id); }

  /// Whether both arrays exist only in the region around the stage, one block of rows at a time. Within a block, the
  /// region's kernels run in order.
  bool are_local_rows(int position, const Store& store, BufferId source) {
    const Stage* const stage = lifetimes_.stage_at(position);
    const auto region = region_of_.find(stage);
    const auto goes_by_rows = [&](std::optional<int> axis) {
      return codegen::contains(store.offset.axes(), axis.value());
    };
    return region != region_of_.end() && std::ranges::all_of(stage->row_axes, goes_by_rows) &&
           lifetimes_.accesses_of(source).last == position && region->second.contains(lifetimes_.accesses_of(source)) &&
           variant_.buffer(source).storage != Buffer::Storage::Table &&
           region->second.contains(lifetimes_.accesses_of(root_of(store.buffer))) &&
           !lifetimes_.reads_of(store.buffer).empty();
  }

  /// Whether the store may overwrite `source`: nothing later reads it, and this stage only at the point being stored.
  bool may_overwrite(int position, const Store& store, BufferId source) {
    const int last_use = are_local_rows(position, store, source) ? lifetimes_.accesses_of(source).last
                                                                 : lifetimes_.live_range(source).last;
    if (last_use != position) return last_use < position;
    return reads_before_writing(variant_, *lifetimes_.stage_at(position), store,
                                [&](BufferId array) { return root_of(array) == source; });
  }

  bool take_temporary(int position, const Store& store, Scalar load) {
    const BufferId target = root_of(store.buffer);
    const BufferId source = root_of(load.buffer());
    const Buffer& from = variant_.buffer(source);
    const Buffer& to = variant_.buffer(target);
    if (variant_.arrays[load.buffer()].is_cached) return false;
    if (variant_.is_small_state(store.buffer) || variant_.is_small_state(load.buffer())) return false;
    if (from.storage == Buffer::Storage::Table || from.dtype != to.dtype || !same_product(from.count, to.count) ||
        !may_overwrite(position, store, source)) {
      return false;
    }
    variant_.buffer(source).root = target;
    first_write_[target] = first_write_[source];
    return true;
  }

  bool update_in_place(int position, const Store& store) {
    const int result = result_at_[root_of(store.buffer)];
    const std::optional<int> leaf = result >= 0 ? variant_.results[result].updated_leaf : std::nullopt;
    if (!leaf || !variant_.options.may_update_in_place ||
        !same_scalars(variant_.lowered.result_shapes[result], variant_.lowered.leaf_shapes[*leaf]))
      return false;
    const BufferId old_value = variant_.leaves[*leaf].array;
    const bool may_fail_later = position <= last_failure_;
    if (!may_overwrite(position, store, old_value) || (may_fail_later && !can_undo(position, store, old_value)))
      return false;
    variant_.buffer(root_of(store.buffer)).root = old_value;
    variant_.lowered.results[result].in_place = true;
    if (may_fail_later) to_undo_.insert(old_value);
    return true;
  }

  /// Whether the store only copies the old value, for scatters to change. The program cannot undo after it has ended.
  bool can_undo(int position, const Store& store, BufferId old_value) {
    const Stage& stage = *lifetimes_.stage_at(position);
    return last_failure_ < lifetimes_.after_all() && is_plain_copy(*stage.kernel(), store) &&
           store.value.buffer() == old_value &&
           std::ranges::count_if(
               stage.writes(), [&](BufferId id) { return root_of(id) == root_of(store.buffer); }) == 1 &&
           can_undo_changes(variant_, root_of(store.buffer), stage);
  }

  void find_memory(int position, const Store& store, std::span<const Scalar> loads) {
    if (store.value.accesses_buffer() && take_temporary(position, store, store.value)) return;
    if (update_in_place(position, store)) return;
    // Small arrays are better off apart, in registers.
    constexpr std::int64_t min_elements = 64;
    if (variant_.symbols.estimate(variant_.buffer(store.buffer).count) < min_elements) return;
    for (const Scalar load : loads) {
      if (take_temporary(position, store, load)) return;
    }
  }

  StagedVariant& variant_;
  Lifetimes lifetimes_;
  /// By root, as alias sets grow: the position of the first write, and the number of the result that lives there.
  std::vector<int> first_write_;
  std::vector<int> result_at_;
  /// For each stage that is directly inside a region blocked by size, that region's span.
  std::unordered_map<const Stage*, Lifetimes::Span> region_of_;
  /// The last position at which a call can fail. No shared variable may change before that.
  int last_failure_ = -1;
  /// The shared variables that change before that all the same.
  std::set<BufferId> to_undo_;
};

}  // namespace

void reuse_memory(StagedVariant& variant) { MemoryReuse(variant).run(); }

}  // namespace kroton
