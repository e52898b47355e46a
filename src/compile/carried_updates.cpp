#include "compile/carried_updates.h"

#include <kroton/scan.h>
#include <kroton/shared.h>

#include <map>
#include <ranges>

#include "analysis/node_order.h"
#include "graph/leaves.h"
#include "ops/control/branch.h"
#include "ops/effects/with_update.h"

namespace kroton {
namespace {

/// A `with_update` node, and the conditions under which it runs, each with the value that the condition must have.
struct Occurrence {
  const Apply* node;
  std::vector<std::pair<Variable, bool>> conditions;
};

using ByTurn = std::map<std::uint64_t, std::vector<Occurrence>>;

void find_in(const NodeOrder& order, int block, std::vector<std::pair<Variable, bool>>& conditions, ByTurn& found) {
  for (const NodeOrder::Entry& entry : order.entries(block)) {
    const auto* op = op_as<WithUpdate>(entry.node->output());
    if (op != nullptr && entry.needs_value) found[op->turn()].push_back({entry.node, conditions});
    for (const int inner : entry.blocks) {
      // A loop's first input says whether the loop has a step, and both its blocks need that to be true.
      conditions.emplace_back(entry.node->inputs()[0], as_branch(*entry.node) == nullptr || inner == entry.blocks[0]);
      find_in(order, inner, conditions, found);
      conditions.pop_back();
    }
  }
}

}  // namespace

CarriedUpdates::CarriedUpdates()
    : remove_({}, [this](const Variable& variable) {
        if (op_as<WithUpdate>(variable) == nullptr) return variable;
        has_any_ = true;
        return variable.node().inputs()[0];
      }) {}

std::vector<std::pair<Variable, Variable>> CarriedUpdates::combined() {
  if (!has_any_) return {};
  const NodeOrder order(roots_);
  std::vector<std::pair<Variable, bool>> no_conditions;
  ByTurn by_turn;
  find_in(order, 0, no_conditions, by_turn);

  std::vector<std::pair<Variable, Variable>> updates;
  VariableMap<std::size_t> positions;
  for (const auto& [turn, occurrences] : by_turn) {
    const Variable& target = occurrences.front().node->inputs()[1];
    // A given may have replaced the target with a variable that is not shared, and so cannot be updated.
    if (!is_shared(target)) continue;
    const auto [position, is_first] = positions.emplace(target, updates.size());
    if (is_first) updates.emplace_back(target, target);
    Variable& value = updates[position->second].second;
    Substitution after_earlier_turns(VariableMap<Variable>{{target, value}});
    for (const auto& [node, conditions] : std::views::reverse(occurrences)) {
      const Site site(node->origin());
      Variable next = remove_(node->inputs()[2]);
      if (!is_first) next = after_earlier_turns(next);
      for (const auto& [condition, holds] : std::views::reverse(conditions)) {
        if (next.ndim() != value.ndim()) break;
        // If the node is outside a loop, its update ignores any condition that changes from step to step of that loop.
        if (node->open_loops().empty() && !condition.node().open_loops().empty()) continue;
        next = ifelse(remove_(condition), holds ? next : value, holds ? value : next);
      }
      value = next;
    }
  }
  return updates;
}

}  // namespace kroton
