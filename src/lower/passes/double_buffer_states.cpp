// Double buffering. A stencil's next state reads the neighbours of each element, so it cannot be written over the
// state, and each step would end with a copy. This pass has the two arrays swap their memory instead. One copy remains,
// after the last step, if the result has then landed in the wrong half.

#include <algorithm>
#include <ranges>

#include "lower/analysis/lifetimes.h"
#include "lower/analysis/overwriting.h"
#include "lower/passes/passes.h"

namespace kroton {
namespace {

using codegen::Store;

/// A smaller state is copied in no time, and may live in registers.
constexpr std::int64_t min_bytes = 1024;

class DoubleBuffering {
 public:
  explicit DoubleBuffering(StagedVariant& variant) : variant_(variant), lifetimes_(variant) {}

  /// The parts of a parallel block each have their own view of some arrays, so its loops are left alone.
  void visit(StageList& stages) {
    for (Stage& stage : stages) {
      if (stage.as<ParallelBlock>() != nullptr || stage.as<TiledBlock>() != nullptr) continue;
      for (StageList* child : stage.children()) visit(*child);
      if (auto* const loop = stage.as<LoopBlock>()) swap_states(*loop, lifetimes_.span_of(stage));
    }
  }

 private:
  void swap_states(LoopBlock& loop, Lifetimes::Span span) {
    StageList last_copies;
    // The roots that the rest of the step uses. A copy that involves none of them can move to the step's end.
    std::set<BufferId> used_later;
    for (StageList* list : {&loop.commit, &loop.body}) {
      for (Stage& stage : std::views::reverse(*list)) {
        if (stage.kernel() != nullptr) append(last_copies, take_copies(stage, loop, span, used_later));
        used_later.merge(variant_.roots_read(stage));
        used_later.merge(variant_.roots_written(stage));
      }
    }
    if (last_copies.empty()) return;
    const Scalar count = loop.steps.count;
    const Scalar step = variant_.pool().symbol(loop.steps.symbol);
    const Scalar done = loop.steps.backwards ? count - 1 - step : step;
    const Scalar is_last = loop.stop.defined() ? loop.stop | (done == count - 1) : done == count - 1;
    // An even step has each array in its own memory (see `Repeat::swapped`), so only then is the copy needed.
    loop.commit.push_back({IfBlock{is_last & ((done & 1) == 0), std::move(last_copies)}});
  }

  /// Takes from the kernel the copies that a swap can replace, and has the loop make those swaps.
  StageList take_copies(Stage& stage, LoopBlock& loop, Lifetimes::Span span, const std::set<BufferId>& used_later) {
    Kernel& kernel = *stage.kernel();
    const std::set<BufferId> written = variant_.roots_written(stage);
    StageList copies;
    std::erase_if(kernel.stores, [&](const Store& store) {
      if (kernel.kind != Kernel::Kind::Loops || !is_plain_copy(kernel, store)) return false;
      const BufferId state = variant_.root_of(store.buffer);
      const BufferId next = variant_.root_of(store.value.buffer());
      if (used_later.contains(state) || used_later.contains(next) || written.contains(next) ||
          !can_swap(loop, span, kernel.count(kernel.all_axes()), store))
        return false;
      loop.steps.swapped.push_back({state, next});
      copies.push_back({Kernel{.extents = kernel.extents, .stores = {store}}, stage.computes});
      return true;
    });
    return copies;
  }

  bool can_swap(const LoopBlock& loop, Lifetimes::Span span, Scalar count, const Store& store) {
    const auto is_target = [&](const LoopState& state) {
      return store.buffer == state.next || store.buffer == state.last;
    };
    const auto carried = std::ranges::find_if(loop.states, is_target);
    if (carried == loop.states.end()) return false;
    const BufferId state = variant_.root_of(store.buffer);
    const BufferId next = variant_.root_of(store.value.buffer());
    const auto fits = [&](BufferId root) {
      const auto is_taken = [&](const auto& pair) { return std::ranges::count(pair, root) != 0; };
      return variant_.buffer(root).dtype == store.value.dtype() && same_product(variant_.buffer(root).count, count) &&
             std::ranges::none_of(loop.steps.swapped, is_taken);
    };
    // Memory that is used outside the loop may hold something from one step to the next.
    const bool is_scratch = variant_.buffer(next).storage == codegen::Buffer::Storage::Arena &&
                            !variant_.arrays[next].is_cached && span.contains(lifetimes_.accesses_of(next));
    return state == variant_.root_of(carried->current) && is_scratch && fits(state) && fits(next) &&
           !variant_.symbols.is_data_dependent(count) &&
           variant_.symbols.estimate(count) * size_of(store.value.dtype()) >= min_bytes;
  }

  StagedVariant& variant_;
  Lifetimes lifetimes_;
};

}  // namespace

void double_buffer_states(StagedVariant& variant) {
  if (variant.options.target.has_gpu) return;
  DoubleBuffering(variant).visit(variant.body);
  variant.remove_empty_stages();
}

}  // namespace kroton
