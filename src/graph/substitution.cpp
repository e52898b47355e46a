#include "graph/substitution.h"

#include <algorithm>

namespace kroton {

Variable Substitution::operator()(const Variable& root) {
  const auto inputs_if_new = [&](const Variable& variable) {
    return results_.contains(variable) ? std::span<const Variable>() : sources_of(variable, detour_);
  };
  for (const Variable& variable : post_order({&root, 1}, inputs_if_new)) {
    if (results_.contains(variable)) continue;
    if (const Variable* other = detour_ ? detour_(variable) : nullptr) {
      results_.emplace(variable, is(*other, variable) ? variable : results_.at(*other));
    } else {
      rebuild(variable.node());
    }
  }
  return results_.at(root);
}

std::vector<Variable> Substitution::operator()(std::span<const Variable> roots) {
  std::vector<Variable> results;
  for (const Variable& root : roots) results.push_back((*this)(root));
  return results;
}

void Substitution::rebuild(const Apply& node) {
  std::vector<Variable> inputs;
  inputs.reserve(node.inputs().size());
  for (const Variable& input : node.inputs()) inputs.push_back(results_.at(input));
  const bool unchanged = std::ranges::equal(inputs, node.inputs(), Identity());
  const auto rebuilt = unchanged ? node.shared_from_this() : node.with_inputs(std::move(inputs));
  for (int i = 0; i < node.output_count(); ++i) {
    const Variable result = rebuilt->output(i);
    results_.emplace(node.output(i), finish_ ? finish_(result) : result);
  }
}

}  // namespace kroton
