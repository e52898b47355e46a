#include "graph/traversal.h"

namespace kroton {

std::vector<Variable> post_order(std::span<const Variable> roots, const Successors& successors) {
  struct Visit {
    const Variable* variable;
    std::span<const Variable> remaining;
  };
  std::vector<Variable> order;
  VariableSet seen;
  std::vector<Visit> path{{nullptr, roots}};
  while (!path.empty()) {
    Visit& visit = path.back();
    if (visit.remaining.empty()) {
      if (visit.variable != nullptr) order.push_back(*visit.variable);
      path.pop_back();
      continue;
    }
    const Variable& next = visit.remaining.front();
    visit.remaining = visit.remaining.subspan(1);
    if (seen.insert(next).second) path.push_back({&next, successors(next)});
  }
  return order;
}

std::vector<Variable> post_order(std::span<const Variable> roots) {
  return post_order(roots, [](const Variable& variable) { return std::span(variable.node().inputs()); });
}

std::vector<Variable> newly_reached(std::span<const Variable> roots, VariableSet& reached) {
  std::vector<Variable> order = post_order(roots, [&](const Variable& variable) {
    return reached.contains(variable) ? std::span<const Variable>() : variable.node().inputs();
  });
  std::erase_if(order, [&](const Variable& variable) { return !reached.insert(variable).second; });
  return order;
}

std::vector<const Apply*> nodes_in_order(std::span<const Variable> roots) {
  std::vector<const Apply*> nodes;
  std::unordered_set<const Apply*> with_several_results;
  for (const Variable& variable : post_order(roots)) {
    const Apply* node = &variable.node();
    if (node->output_count() == 1 || with_several_results.insert(node).second) nodes.push_back(node);
  }
  return nodes;
}

}  // namespace kroton
