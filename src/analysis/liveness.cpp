#include "analysis/liveness.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <unordered_map>

#include "ops/control/branch.h"
#include "ops/control/loop.h"
#include "ops/effects/effect.h"

namespace kroton {

Liveness::Liveness(std::span<const Variable> results, const Detour& detour, Order order) {
  add_nodes({}, results, detour);
  std::vector<Variable> first = find_effects();
  if (order == Order::ConditionsFirst) std::ranges::copy(find_conditions(), std::back_inserter(first));
  if (!first.empty()) {
    add_nodes(first, results, detour);
    find_effects();
  }
  const NextValues next_values = find_next_values();
  find_needed(next_values);
  find_extent_feeders(next_values);
}

void Liveness::add_guard(const Variable& guard, int position) {
  append({&guard, 1}, {});
  needed_.resize(node_of_.size(), true);
  feeds_extents_.resize(nodes_.size(), true);
  for (int i = 0; i < guard.node().output_count(); ++i)
    needed_[nodes_.back().first_result + i] = needed_[nodes_[position].first_result + i];
  feeds_extents_.back() = feeds_extents_[position];
}

/// Rebuilds the list of nodes from scratch, beginning with the nodes that `first` depends on.
void Liveness::add_nodes(std::span<const Variable> first, std::span<const Variable> results, const Detour& detour) {
  nodes_.clear();
  first_results_.clear();
  node_of_.clear();
  results_.clear();
  append(first, detour);
  append(results, detour);
  for (const Variable& result : results) results_.push_back(number_of(result));
}

void Liveness::append(std::span<const Variable> roots, const Detour& detour) {
  const bool is_empty = nodes_.empty();
  const auto sources_if_new = [&](const Variable& x) {
    return is_empty || !first_results_.contains(&x.node()) ? sources_of(x, detour) : std::span<const Variable>();
  };
  for (const Variable& variable : post_order(roots, sources_if_new)) {
    const Apply& apply = variable.node();
    const auto first_result = static_cast<int>(node_of_.size());
    const bool is_new = first_results_.emplace(&apply, first_result).second;
    if (!is_new) continue;
    const std::span<const Variable> sources = sources_of(variable, detour);
    const bool is_plain = !sources.empty() && sources.data() == apply.inputs().data();
    Node node{&apply, is_plain ? &primitive_of(apply) : nullptr, {}, first_result};
    for (const Variable& source : sources) node.inputs.push_back(number_of(source));
    node_of_.insert(node_of_.end(), apply.output_count(), static_cast<int>(nodes_.size()));
    nodes_.push_back(std::move(node));
  }
}

/// The conditions of all loops and branches. Conditions nearest to the leaves come first, so that a condition seldom
/// has to wait for a node that it does not read.
std::vector<Variable> Liveness::find_conditions() const {
  std::vector<int> heights;
  std::multimap<int, Variable> by_height;
  for (const Node& node : nodes_) {
    int height = 0;
    for (const int input : node.inputs) height = std::max(height, heights[node_of(input)] + 1);
    heights.push_back(height);
    if (as_loop(*node.apply) != nullptr || as_branch(*node.apply) != nullptr)
      by_height.emplace(heights[node_of(node.inputs[0])], node.apply->inputs()[0]);
  }
  const auto in_order = std::views::values(by_height);
  return {in_order.begin(), in_order.end()};
}

/// Marks the nodes that must run, and lists them. They are sorted by the latest `Effect::turn` that each depends on.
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
