#include "analysis/branch_path.h"

#include <kroton/elementwise.h>
#include <kroton/scan.h>

#include <algorithm>
#include <array>
#include <span>

#include "graph/traversal.h"

namespace kroton {
namespace {

using Paths = std::vector<std::span<const BranchSide>>;

Variable takes_any(const Paths& paths) {
  std::vector<Variable> conditions;
  VariableMap<std::array<Paths, 2>> rests;
  for (const std::span<const BranchSide> path : paths) {
    if (!rests.contains(path.front().condition)) conditions.push_back(path.front().condition);
    rests[path.front().condition][path.front().holds ? 0 : 1].push_back(path.subspan(1));
  }
  const auto goes_on = [](const Paths& rest) {
    const bool has_arrived = std::ranges::any_of(rest, &std::span<const BranchSide>::empty);
    return rest.empty() || has_arrived ? Variable(has_arrived) : takes_any(rest);
  };
  Variable any;
  for (const Variable& condition : conditions) {
    const Variable holds = goes_on(rests.at(condition)[0]);
    const Variable fails = goes_on(rests.at(condition)[1]);
    const bool is_last = holds.owner() == nullptr && fails.owner() == nullptr;
    const Variable is_taken = is_last ? (condition && holds) || (!condition && fails) : ifelse(condition, holds, fails);
    any = any.defined() ? any || is_taken : is_taken;
  }
  return any;
}

}  // namespace

Variable is_any_taken(const std::vector<BranchPath>& paths) { return takes_any({paths.begin(), paths.end()}); }

}  // namespace kroton
