#include "ops/liveness.h"

#include <unordered_map>

#include "ops/branch.h"
#include "ops/loop.h"

namespace kroton {

Liveness::Liveness(std::span<const Variable> results, const Detour& detour) {
  std::unordered_map<const Apply*, int> first_results;
  const auto number_of = [&](const Variable& variable) {
    return first_results.at(&variable.node()) + variable.index();
  };
  for (const Variable& variable : post_order(results, [&](const Variable& x) { return sources_of(x, detour); })) {
    const Apply& apply = variable.node();
    const auto first_result = static_cast<int>(node_of_.size());
    if (!first_results.emplace(&apply, first_result).second) continue;
    const std::span<const Variable> sources = sources_of(variable, detour);
    const bool is_plain = !sources.empty() && sources.data() == apply.inputs().data();
    Node node{&apply, is_plain ? &primitive_of(apply) : nullptr, {}, first_result};
    for (const Variable& source : sources) node.inputs.push_back(number_of(source));
    node_of_.insert(node_of_.end(), apply.output_count(), static_cast<int>(nodes_.size()));
    nodes_.push_back(std::move(node));
  }
  for (const Variable& result : results) results_.push_back(number_of(result));
  find_needed();
  find_extent_feeders();
}

void Liveness::find_needed() {
  needed_.resize(node_of_.size());
  std::vector<int> pending = results_;
  std::unordered_multimap<int, int> next_values;
  for (const Node& node : nodes_) {
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      if (node.use_of(i) == Use::Extent) pending.push_back(node.inputs[i]);
    }
    const Loop* loop = as_loop(*node.apply);
    for (int i = 0; loop != nullptr && i < loop->state_count; ++i)
      next_values.emplace(node.inputs[loop->state(i)], node.inputs[loop->next(i)]);
  }

  while (!pending.empty()) {
    const int variable = pending.back();
    pending.pop_back();
    if (needed_[variable]) continue;
    needed_[variable] = true;
    const Node& node = nodes_[node_of(variable)];
    const int result = variable - node.first_result;
    if (const Loop* loop = as_loop(*node.apply)) {
      pending.push_back(
          node.inputs[result < loop->state_count ? loop->state(result) : loop->collected(result - loop->state_count)]);
    } else if (const Branch* branch = as_branch(*node.apply)) {
      for (const int side : {0, 1}) pending.push_back(node.inputs[branch->input_for(side, result)]);
    } else {
      for (int i = 0; i < std::ssize(node.inputs); ++i) {
        if (node.use_of(i) == Use::Value) pending.push_back(node.inputs[i]);
      }
      for (auto [next, end] = next_values.equal_range(variable); next != end; ++next) pending.push_back(next->second);
    }
  }
}

void Liveness::find_extent_feeders() {
  feeds_extents_.resize(nodes_.size());
  for (int position = static_cast<int>(nodes_.size()) - 1; position >= 0; --position) {
    const Node& node = nodes_[position];
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      const Use use = node.use_of(i);
      if (use == Use::Extent || (use == Use::Value && feeds_extents_[position]))
        feeds_extents_[node_of(node.inputs[i])] = true;
    }
  }
}

}  // namespace kroton
