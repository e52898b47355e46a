#include "ops/with_update.h"

#include <atomic>

#include "graph/leaves.h"
#include "ops/pass_through.h"

namespace kroton {
namespace {

/// Inputs: the value that it passes on, the target, and the target's next value.
class WithUpdate final : public PassThrough {
 public:
  std::string_view name() const override { return "with_update"; }
  Use use_of(int input) const override { return input == 0 ? Use::Value : Use::Shape; }

  /// Copies of a node share it, and so update once between them.
  std::uint64_t turn() const { return turn_; }

 private:
  static inline std::atomic<std::uint64_t> next_turn = 0;
  std::uint64_t turn_ = next_turn++;
};

}  // namespace

Variable with_update(const Operand& x, const Shared& target, const Variable& next) {
  const Site site(x, "with_update");
  return apply<WithUpdate>({x, target, conform(next, target, "the update of")});
}

CarriedUpdates::CarriedUpdates()
    : remove_({}, [this](const Variable& variable) {
        const auto* op = op_as<WithUpdate>(variable);
        if (op == nullptr) return variable;
        const std::vector<Variable>& inputs = variable.node().inputs();
        // A given may have replaced the target with something that has no state.
        if (is_shared(inputs[1])) by_turn_.try_emplace(op->turn(), inputs[1], inputs[2]);
        return inputs[0];
      }) {}

std::vector<std::pair<Variable, Variable>> CarriedUpdates::combined() const {
  std::vector<std::pair<Variable, Variable>> updates;
  VariableMap<std::size_t> positions;
  for (const auto& [turn, update] : by_turn_) {
    const auto& [target, next] = update;
    const auto [position, is_first] = positions.emplace(target, updates.size());
    if (is_first) {
      updates.push_back(update);
    } else {
      Variable& so_far = updates[position->second].second;
      so_far = Substitution(VariableMap<Variable>{{target, so_far}})(next);
    }
  }
  return updates;
}

}  // namespace kroton
