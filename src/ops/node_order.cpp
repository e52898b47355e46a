#include "ops/node_order.h"

#include <algorithm>
#include <ranges>

#include "ops/primitive.h"

namespace kroton {

NodeOrder::NodeOrder(std::vector<Variable> results) : results_(std::move(results)) {
  for (const Apply* node : nodes_in_order(results_)) {
    Entry entry{node, {}, variable_count()};
    for (const Variable& input : node->inputs()) entry.inputs.push_back(number_of(input));
    for (int i = 0; i < node->output_count(); ++i) numbers_.emplace(node->output(i), entry.first_result + i);
    entries_.push_back(std::move(entry));
  }

  std::vector<bool> needed(variable_count());
  for (const Variable& result : results_) needed[number_of(result)] = true;
  for (Entry& entry : std::views::reverse(entries_)) {
    for (int i = 0; i < entry.node->output_count(); ++i) entry.needs_value |= needed[entry.first_result + i];
    for (int i = 0; i < std::ssize(entry.inputs); ++i) {
      const Use use = primitive_of(*entry.node).use_of(i);
      if (use == Use::Extent || (use == Use::Value && entry.needs_value)) needed[entry.inputs[i]] = true;
    }
  }
}

}  // namespace kroton
