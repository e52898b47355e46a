// Hoisting. The graph has already put whatever does not change between steps outside its loop. But an op in the loop
// may have stages that depend only on such an operand: the check of an index, or a filter in another layout. This pass
// moves them before the loop.

#include <algorithm>
#include <set>
#include <utility>

#include "lower/passes/passes.h"

namespace kroton {
namespace {

class Hoisting {
 public:
  explicit Hoisting(StagedVariant& variant) : variant_(variant) {
    variant.for_each_stage([&](const Stage& stage) {
      // A scatter goes on to change its base, and a loop its states.
      for (const BufferId array : stage.continues) changing_.insert(array);
      if (const auto* loop = stage.as<LoopBlock>()) {
        for (const LoopState& state : loop->states) changing_.insert({state.current, state.next, state.last});
      }
    });
  }

  void hoist_in(StageList& list) {
    for (Stage& stage : std::exchange(list, {})) {
      for (StageList* child : stage.children()) hoist_in(*child);
      if (auto* loop = stage.as<LoopBlock>()) append(list, take_invariants(stage, loop->body));
      list.push_back(std::move(stage));
    }
  }

 private:
  StageList take_invariants(const Stage& loop, StageList& body) {
    std::multiset<BufferId> written;
    inspect_stages(loop, [&](const Stage& stage) {
      for (const BufferId array : stage.writes()) written.insert(array);
    });
    StageList invariants;
    for (Stage& stage : std::exchange(body, {})) {
      const bool moves = is_invariant(stage, written);
      if (moves) written.erase(stage.stores().front().buffer);
      (moves ? invariants : body).push_back(std::move(stage));
    }
    return invariants;
  }

  bool is_invariant(const Stage& stage, const std::multiset<BufferId>& written) const {
    if (stage.kernel() == nullptr || !stage.checked_reads.empty() || variant_.may_fail(stage)) return false;
    const BufferId own = stage.stores().front().buffer;
    if (variant_.arrays[own].is_pieced || changing_.contains(own) || written.count(own) != 1) return false;
    const std::vector<Scalar> nodes = codegen::nodes_of(stage.expressions());
    return std::ranges::any_of(nodes, &Scalar::accesses_buffer) && std::ranges::none_of(nodes, [&](Scalar x) {
             if (x.accesses_buffer()) return written.contains(x.buffer()) || changing_.contains(x.buffer());
             return x.opcode() == codegen::Opcode::Symbol && variant_.symbols.is_data_dependent(x);
           });
  }

  StagedVariant& variant_;
  std::set<BufferId> changing_;
};

}  // namespace

void hoist_stages(StagedVariant& variant) { Hoisting(variant).hoist_in(variant.body); }

}  // namespace kroton
