#include "ops/liveness.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <unordered_map>

#include "ops/branch.h"
#include "ops/effect.h"
#include "ops/loop.h"

namespace kroton {

Liveness::Liveness(std::span<const Variable> results, const Detour& detour) {
  add_nodes({}, results, detour);
  if (const std::vector<Variable> effects = find_effects(); !effects.empty()) {
    add_nodes(effects, results, detour);
    find_effects();
  }
  const NextValues next_values = find_next_values();
  find_needed(next_values);
  find_extent_feeders(next_values);
}

/// Starts afresh. What `first` depends on comes first.
void Liveness::add_nodes(std::span<const Variable> first, std::span<const Variable> results, const Detour& detour) {
  nodes_.clear();
  node_of_.clear();
  results_.clear();
  std::vector<Variable> roots(first.begin(), first.end());
  roots.insert(roots.end(), results.begin(), results.end());
  std::unordered_map<const Apply*, int> first_results;
  const auto number_of = [&](const Variable& variable) {
    return first_results.at(&variable.node()) + variable.index();
  };
  for (const Variable& variable : post_order(roots, [&](const Variable& x) { return sources_of(x, detour); })) {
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
}

/// Marks the nodes that must run, and lists them by the last turn that leads to each.
std::vector<Variable> Liveness::find_effects() {
  std::vector<std::int64_t> last_turns;
  std::multimap<std::int64_t, Variable> by_turn;
  for (Node& node : nodes_) {
    const Effect* const effect = node.op != nullptr ? as_effect(*node.apply) : nullptr;
    std::int64_t turn = effect != nullptr ? effect->turn() : -1;
    for (const int input : node.inputs) turn = std::max(turn, last_turns[node_of(input)]);
    last_turns.push_back(turn);
    node.must_run =
        turn >= 0 && (effect != nullptr || as_loop(*node.apply) != nullptr || as_branch(*node.apply) != nullptr);
    if (node.must_run) by_turn.emplace(turn, node.apply->output());
  }
  const auto in_order = std::views::values(by_turn);
  return {in_order.begin(), in_order.end()};
}

Liveness::NextValues Liveness::find_next_values() const {
  NextValues next_values;
  for (const Node& node : nodes_) {
    const Loop* loop = as_loop(*node.apply);
    for (int i = 0; loop != nullptr && i < loop->state_count; ++i)
      next_values.emplace(node.inputs[loop->state(i)], node.inputs[loop->next(i)]);
  }
  return next_values;
}

void Liveness::add_inputs(const Node& node, Use use, std::vector<int>& variables) {
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    if (node.use_of(i) == use) variables.push_back(node.inputs[i]);
  }
}

void Liveness::find_needed(const NextValues& next_values) {
  needed_.resize(node_of_.size());
  std::vector<int> pending = results_;
  for (const Node& node : nodes_) {
    add_inputs(node, Use::Extent, pending);
    if (node.must_run && as_effect(*node.apply) != nullptr) pending.push_back(node.first_result);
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
      add_inputs(node, Use::Value, pending);
      for (auto [next, end] = next_values.equal_range(variable); next != end; ++next) pending.push_back(next->second);
    }
  }
}

void Liveness::find_extent_feeders(const NextValues& next_values) {
  feeds_extents_.resize(nodes_.size());
  std::vector<int> pending;
  for (const Node& node : nodes_) add_inputs(node, Use::Extent, pending);

  while (!pending.empty()) {
    const int variable = pending.back();
    pending.pop_back();
    if (feeds_extents_[node_of(variable)]) continue;
    feeds_extents_[node_of(variable)] = true;
    add_inputs(nodes_[node_of(variable)], Use::Value, pending);
    for (auto [next, end] = next_values.equal_range(variable); next != end; ++next) pending.push_back(next->second);
  }
}

}  // namespace kroton
