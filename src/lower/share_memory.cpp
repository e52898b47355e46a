#include <algorithm>
#include <unordered_map>

#include "lower/nesting.h"
#include "lower/passes.h"

namespace kroton {
namespace {

using codegen::Buffer;
using codegen::Store;

/// Goes from the last stage to the first, so that a result's memory reaches back along a chain of in-place steps.
class MemorySharing {
 public:
  explicit MemorySharing(StagedVariant& variant)
      : variant_(variant),
        nesting_(Nesting::of<Closing>(variant.stages, &Stage::work)),
        first_write_(variant.arrays.size(), -1),
        last_use_(variant.arrays.size(), -1),
        result_at_(variant.arrays.size(), -1) {
    for (const auto& [state, next] : variant.carried) {
      states_.emplace(state, State());
      state_of_next_.emplace(next, state);
    }
    for (int i = 0; i < std::ssize(variant.stages); ++i) note_uses(i);
    for (int i = 0; i < std::ssize(variant.results); ++i) result_at_[home_of(variant.results[i])] = i;
    // The caller copies such a result after the run, which can fail for want of memory.
    if (std::ranges::any_of(variant.lowered.results, &ResultPlan::is_late))
      last_failure_ = static_cast<int>(variant.stages.size());
  }

  void run() {
    for (int i = static_cast<int>(variant_.stages.size()) - 1; i >= 0; --i) {
      Kernel* kernel = variant_.stages[i].kernel();
      if (kernel == nullptr) continue;
      const std::vector<Scalar> loads = variant_.stages[i].accesses();
      for (const Store& store : kernel->stores) {
        if (first_write_[home_of(store.buffer)] == i) find_memory(i, store, loads);
      }
    }
    for (Stage& stage : variant_.stages) {
      if (Kernel* kernel = stage.kernel())
        std::erase_if(kernel->stores, [&](const Store& store) { return is_copy_onto_itself(*kernel, store); });
    }
    std::erase_if(variant_.stages,
                  [](const Stage& stage) { return stage.kernel() != nullptr && stage.stores().empty(); });
    for (BufferId id = 0; id < std::ssize(variant_.arrays); ++id) variant_.buffer(id).home = home_of(id);
  }

 private:
  struct State {
    /// The stage that computes the next value.
    int replaced_at = -1;
    /// The stages that read the present value, each with the last that runs together with it.
    std::vector<std::pair<int, int>> reads{};
  };

  BufferId home_of(BufferId id) {
    while (variant_.buffer(id).home != id) {
      // Halving the path keeps a long chain of in-place steps from costing its length at each step.
      BufferId& home = variant_.buffer(id).home;
      id = home = variant_.buffer(home).home;
    }
    return id;
  }

  void note_uses(int number) {
    const Stage& stage = variant_.stages[number];
    // Passes over the same rows take turns, so what one of them uses is in use until all have finished.
    const bool is_a_pass = stage.passes_after > 0 || (number > 0 && variant_.stages[number - 1].passes_after > 0);
    const int until = is_a_pass ? number + stage.passes_after + 1 : number;
    const auto use = [&](BufferId home) {
      const int kept = first_write_[home] >= 0 ? nesting_.kept_for(number, first_write_[home]).last : number;
      last_use_[home] = std::max({last_use_[home], until, kept});
    };
    for (const BufferId array : stage.dependencies()) {
      use(home_of(array));
      const auto state = states_.find(array);
      if (state != states_.end() && !std::holds_alternative<Closing>(stage.work))
        state->second.reads.emplace_back(number, until);
    }
    const auto is_late = [&](Scalar extent) { return variant_.symbols.is_late(extent); };
    bool may_fail = stage.kernel() == nullptr || std::ranges::any_of(stage.kernel()->extents, is_late);
    for (const Store& store : stage.stores()) {
      const BufferId home = home_of(store.buffer);
      if (first_write_[home] < 0) first_write_[home] = number;
      use(home);
      if (const auto state = state_of_next_.find(store.buffer); state != state_of_next_.end())
        states_.at(state->second).replaced_at = number;
      may_fail = may_fail || is_late(variant_.buffer(home).count);
    }
    if (may_fail) last_failure_ = number;
  }

  /// Whether the store may overwrite `source`: nothing later reads it, and this stage only at the point being stored.
  bool may_overwrite(int number, const Store& store, BufferId source, int last_use, std::span<const Scalar> loads) {
    if (last_use != number) return last_use < number;
    const Kernel& kernel = *variant_.stages[number].kernel();
    const bool is_pointwise = (kernel.kind == Kernel::Kind::Loops || kernel.kind == Kernel::Kind::Product) &&
                              store.combine == codegen::Combine::Assign && !variant_.arrays[store.buffer].is_pieced;
    const auto is_of_source = [&](Scalar load) { return home_of(load.buffer()) == source; };
    if (!is_pointwise) return false;
    if (kernel.term.defined() && std::ranges::any_of(codegen::accesses_of({&kernel.term, 1}), is_of_source))
      return false;
    return std::ranges::all_of(loads,
                               [&](Scalar load) { return !is_of_source(load) || load.operand(0).is(store.offset); });
  }

  /// It stays apart from what kernels outside its loop use, so that it can live in registers.
  bool is_small_state(BufferId id) {
    constexpr std::int64_t most_elements = 16;
    return variant_.arrays[id].is_state && variant_.symbols.estimate(variant_.buffer(id).count) <= most_elements;
  }

  bool take_temporary(int number, const Store& store, Scalar load, std::span<const Scalar> loads) {
    const BufferId target = home_of(store.buffer);
    const BufferId source = home_of(load.buffer());
    const Buffer& from = variant_.buffer(source);
    const Buffer& to = variant_.buffer(target);
    if (variant_.arrays[load.buffer()].is_steady) return false;
    if (is_small_state(store.buffer) || is_small_state(load.buffer())) return false;
    if (from.storage == Buffer::Storage::Table || from.dtype != to.dtype || !same_product(from.count, to.count) ||
        !may_overwrite(number, store, source, last_use_[source], loads)) {
      return false;
    }
    variant_.buffer(source).home = target;
    first_write_[target] = first_write_[source];
    return true;
  }

  bool update_in_place(int number, const Store& store, std::span<const Scalar> loads) {
    const int result = result_at_[home_of(store.buffer)];
    const std::optional<int> leaf = result >= 0 ? variant_.request.updated_leaves[result] : std::nullopt;
    if (!leaf || number <= last_failure_ ||
        !same_extents(variant_.result_shapes[result], variant_.leaf_shapes[*leaf]) ||
        !may_overwrite(number, store, variant_.leaves[*leaf], last_use_[variant_.leaves[*leaf]], loads)) {
      return false;
    }
    variant_.buffer(home_of(store.buffer)).home = variant_.leaves[*leaf];
    variant_.lowered.results[result].in_place = true;
    return true;
  }

  bool carry_in_place(int number, const Store& store, std::span<const Scalar> loads) {
    const auto found = state_of_next_.find(home_of(store.buffer));
    if (found == state_of_next_.end()) return false;
    const auto [next, id] = *found;
    const State& state = states_.at(id);
    int last_read = -1;
    for (const auto& [reader, until] : state.reads)
      last_read = std::max({last_read, until, nesting_.kept_for(reader, state.replaced_at).last});
    if (!may_overwrite(number, store, home_of(id), last_read, loads)) return false;
    variant_.buffer(next).home = id;
    return true;
  }

  void find_memory(int number, const Store& store, std::span<const Scalar> loads) {
    if (store.value.accesses_buffer() && take_temporary(number, store, store.value, loads)) return;
    if (update_in_place(number, store, loads) || carry_in_place(number, store, loads)) return;
    // Small arrays are better off apart, in registers.
    constexpr std::int64_t smallest_shared = 64;
    if (variant_.symbols.estimate(variant_.buffer(store.buffer).count) < smallest_shared) return;
    for (const Scalar load : loads) {
      if (take_temporary(number, store, load, loads)) return;
    }
  }

  bool is_copy_onto_itself(const Kernel& kernel, const Store& store) {
    return kernel.kind != Kernel::Kind::Scatter && store.combine == codegen::Combine::Assign &&
           store.value.accesses_buffer() && home_of(store.value.buffer()) == home_of(store.buffer) &&
           store.value.operand(0).is(store.offset);
  }

  StagedVariant& variant_;
  Nesting nesting_;
  /// By each home buffer: stages' numbers, and the result that lives there.
  std::vector<int> first_write_;
  std::vector<int> last_use_;
  std::vector<int> result_at_;
  std::unordered_map<BufferId, State> states_;
  std::unordered_map<BufferId, BufferId> state_of_next_;
  int last_failure_ = -1;
};

}  // namespace

void share_memory(StagedVariant& variant) { MemorySharing(variant).run(); }

}  // namespace kroton
