#include "lower/build/shape_conditions.h"

#include <algorithm>

#include "ops/control/branch.h"

namespace kroton {

std::span<const ShapeConditions::Condition> ShapeConditions::list_of(int number) const {
  const auto found = lists_.find(number);
  return found != lists_.end() ? found->second : std::span<const Condition>();
}

void ShapeConditions::add(const NodeOrder::Entry& entry, std::vector<Condition> required) {
  if (entry.depth == 1 || (required.empty() && lists_.empty())) return;
  for (const int input : entry.inputs) {
    if (order_.entry_of(input).depth <= entry.depth) std::ranges::copy(list_of(input), std::back_inserter(required));
  }
  const auto id = [](const Condition& one) { return one.as_exported.id(); };
  std::ranges::stable_sort(required, {}, id);
  required.erase(std::ranges::unique(required, {}, id).begin(), required.end());

  const Branch* const branch = as_branch(*entry.node);
  for (int i = 0; i < entry.node->output_count(); ++i) {
    if (std::ranges::count(entry.node->output(i).type().shape, unknown) == 0) continue;
    List list = branch == nullptr
                    ? required
                    : for_either(entry.inputs[branch->input_for(0, i)], entry.inputs[branch->input_for(1, i)]);
    if (!list.empty()) lists_[entry.first_result + i] = std::move(list);
  }
}

ShapeConditions::List ShapeConditions::for_either(int first, int second) {
  if (list_of(first).empty() || list_of(second).empty()) return {};
  const Condition a = of(first);
  const Condition b = of(second);
  return {{a.as_exported | b.as_exported, a.with_any_broadcasting | b.with_any_broadcasting}};
}

ShapeConditions::Condition ShapeConditions::of(int number) {
  const auto all = [&](Scalar Condition::* member) {
    Extent holds = 1;
    for (const Condition& one : list_of(number)) holds = shapes_.settle(choose(Extent(one.*member), holds, 0));
    return holds.in(pool_) != 0;
  };
  return {all(&Condition::as_exported), all(&Condition::with_any_broadcasting)};
}

}  // namespace kroton
