#include <algorithm>

#include "lower/passes/nesting.h"
#include "lower/passes/overwriting.h"
#include "lower/passes/passes.h"

namespace kroton {
namespace {

using codegen::Buffer;
using codegen::Store;

/// Goes from the last stage to the first, so that a result's memory reaches back along a chain of in-place steps.
class MemoryReuse {
 public:
  explicit MemoryReuse(StagedVariant& variant)
      : variant_(variant),
        nesting_(Nesting::of<Closing>(variant.stages, &Stage::work)),
        first_write_(variant.arrays.size(), -1),
        last_use_(variant.arrays.size(), -1),
        result_at_(variant.arrays.size(), -1) {
    for (int i = 0; i < std::ssize(variant.stages); ++i) note_uses(i);
    for (int i = 0; i < std::ssize(variant.results); ++i) result_at_[root_of(variant.results[i])] = i;
    // The caller copies such a result after the run, which can fail for want of memory.
    if (std::ranges::any_of(variant.lowered.results, &ResultPlan::is_data_dependent))
      last_failure_ = static_cast<int>(variant.stages.size());
  }

  void run() {
    for (int i = static_cast<int>(variant_.stages.size()) - 1; i >= 0; --i) {
      Kernel* kernel = variant_.stages[i].kernel();
      if (kernel == nullptr) continue;
      const std::vector<Scalar> loads = variant_.stages[i].accesses();
      for (const Store& store : kernel->stores) {
        if (first_write_[root_of(store.buffer)] == i) find_memory(i, store, loads);
      }
    }
    for (Stage& stage : variant_.stages) {
      if (Kernel* kernel = stage.kernel())
        std::erase_if(kernel->stores, [&](const Store& store) { return is_copy_onto_itself(*kernel, store); });
    }
    std::erase_if(variant_.stages,
                  [](const Stage& stage) { return stage.kernel() != nullptr && stage.stores().empty(); });
    for (BufferId id = 0; id < std::ssize(variant_.arrays); ++id) variant_.buffer(id).root = root_of(id);
  }

 private:
  BufferId root_of(BufferId id) { return variant_.root_of(id); }

  void note_uses(int number) {
    const Stage& stage = variant_.stages[number];
    const int until = variant_.end_of_turns(number);
    const auto use = [&](BufferId root) {
      const int kept = first_write_[root] >= 0 ? nesting_.kept_for(number, first_write_[root]).last : number;
      last_use_[root] = std::max({last_use_[root], until, kept});
    };
    for (const BufferId array : stage.dependencies()) use(root_of(array));
    for (const Store& store : stage.stores()) {
      const BufferId root = root_of(store.buffer);
      if (first_write_[root] < 0) first_write_[root] = number;
      use(root);
    }
    if (variant_.may_fail(stage)) last_failure_ = number;
  }

  /// Whether the store may overwrite `source`: nothing later reads it, and this stage only at the point being stored.
  bool may_overwrite(int number, const Store& store, BufferId source) {
    if (last_use_[source] != number) return last_use_[source] < number;
    return reads_before_writing(variant_, variant_.stages[number], store,
                                [&](BufferId array) { return root_of(array) == source; });
  }

  bool take_temporary(int number, const Store& store, Scalar load) {
    const BufferId target = root_of(store.buffer);
    const BufferId source = root_of(load.buffer());
    const Buffer& from = variant_.buffer(source);
    const Buffer& to = variant_.buffer(target);
    if (variant_.arrays[load.buffer()].is_cached) return false;
    if (variant_.is_small_state(store.buffer) || variant_.is_small_state(load.buffer())) return false;
    if (from.storage == Buffer::Storage::Table || from.dtype != to.dtype || !same_product(from.count, to.count) ||
        !may_overwrite(number, store, source)) {
      return false;
    }
    variant_.buffer(source).root = target;
    first_write_[target] = first_write_[source];
    return true;
  }

  bool update_in_place(int number, const Store& store) {
    const int result = result_at_[root_of(store.buffer)];
    const std::optional<int> leaf = result >= 0 ? variant_.request.updated_leaves[result] : std::nullopt;
    if (!leaf || !variant_.request.may_update_in_place || number <= last_failure_ ||
        !same_scalars(variant_.lowered.result_shapes[result], variant_.lowered.leaf_shapes[*leaf]) ||
        !may_overwrite(number, store, variant_.leaves[*leaf])) {
      return false;
    }
    variant_.buffer(root_of(store.buffer)).root = variant_.leaves[*leaf];
    variant_.lowered.results[result].in_place = true;
    return true;
  }

  void find_memory(int number, const Store& store, std::span<const Scalar> loads) {
    if (store.value.accesses_buffer() && take_temporary(number, store, store.value)) return;
    if (update_in_place(number, store)) return;
    // Small arrays are better off apart, in registers.
    constexpr std::int64_t smallest_shared = 64;
    if (variant_.symbols.estimate(variant_.buffer(store.buffer).count) < smallest_shared) return;
    for (const Scalar load : loads) {
      if (take_temporary(number, store, load)) return;
    }
  }

  bool is_copy_onto_itself(const Kernel& kernel, const Store& store) {
    return is_plain_copy(kernel, store) && root_of(store.value.buffer()) == root_of(store.buffer);
  }

  StagedVariant& variant_;
  Nesting nesting_;
  /// By each home buffer: stages' numbers, and the result that lives there.
  std::vector<int> first_write_;
  std::vector<int> last_use_;
  std::vector<int> result_at_;
  int last_failure_ = -1;
};

}  // namespace

void reuse_memory(StagedVariant& variant) {
  merge_copies(variant);
  MemoryReuse(variant).run();
}

}  // namespace kroton
