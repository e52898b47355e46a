#include "rewrite/loops.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "analysis/node_order.h"
#include "graph/substitution.h"
#include "ops/control/loop.h"
#include "ops/control/precomputed.h"
#include "ops/core/unique_op.h"
#include "ops/elementwise/scalar_op.h"
#include "ops/linalg/contraction.h"

namespace kroton {
namespace {

/// Variables and their replacements. Substitution goes on inside each replacement. The pairs are in the graph's order,
/// so that the reports are too.
using Detours = std::vector<std::pair<Variable, Variable>>;

std::vector<Variable> with_detours(std::span<const Variable> results, const Detours& detours, std::string_view name,
                                   const RewriteControl& control) {
  if (detours.empty() || !control.is_enabled(name)) return {results.begin(), results.end()};
  for (const auto& [before, after] : detours) control.report({name, before, after});
  const VariableMap<Variable> ends(detours.begin(), detours.end());
  return Substitution({}, {}, [&](const Variable& variable) {
    const auto found = ends.find(variable);
    return found != ends.end() ? &found->second : nullptr;
  })(results);
}

/// The identities of a loop's inputs, without the collected values that a gradient has added.
std::vector<std::pair<const Apply*, int>> original_of(const Apply& node, const Loop& loop) {
  std::vector<std::pair<const Apply*, int>> inputs;
  for (const Variable& input : node.inputs()) inputs.emplace_back(&input.node(), input.index());
  inputs.erase(inputs.begin() + loop.stop() - loop.options.recorded, inputs.begin() + loop.stop());
  return inputs;
}

const Apply& with_most_states(std::span<const Apply* const> loops) {
  return *std::ranges::max(loops, {}, [](const Apply* loop) { return as_loop(*loop)->state_count; });
}

/// Merges copies of one loop. The states of each copy must be a prefix of the states of the copy that has the most.
void merge(std::span<const Apply* const> copies, Detours& detours) {
  const Site site(copies.front()->origin());
  LoopParts merged = parts_of(with_most_states(copies));
  VariableMap<int> stacks;
  for (int i = 0; i < std::ssize(merged.collected); ++i) stacks.emplace(merged.collected[i], i);
  for (const Apply* copy : copies) {
    for (const Variable& value : parts_of(*copy).collected) {
      if (!stacks.emplace(value, merged.collected.size()).second) continue;
      merged.collected.push_back(value);
      ++merged.options.recorded;
    }
  }
  const auto whole = make_loop(merged);
  for (const Apply* copy : copies) {
    const Loop& loop = *as_loop(*copy);
    for (int i = 0; i < copy->output_count(); ++i) {
      const int result = i < loop.state_count ? i : as_loop(*whole)->stack(stacks.at(copy->inputs()[loop.next(0) + i]));
      detours.emplace_back(copy->output(i), whole->output(result));
      if (const std::string name = copy->output(i).name(); !name.empty()) whole->output(result).named(name);
    }
  }
}

using Groups = std::vector<std::vector<const Apply*>>;

std::vector<Variable> merge_groups(std::span<const Variable> results, const Groups& groups,
                                   const RewriteControl& control) {
  Detours detours;
  for (const std::vector<const Apply*>& copies : groups) {
    if (copies.size() > 1) merge(copies, detours);
  }
  return with_detours(results, detours, loop_merging, control);
}

/// Groups each loop with its copies that record values for gradients.
Groups with_recording_copies(std::span<const Apply* const> nodes) {
  std::map<std::vector<std::pair<const Apply*, int>>, std::size_t> numbers;
  Groups groups;
  for (const Apply* node : nodes) {
    const Loop* loop = as_loop(*node);
    if (loop == nullptr) continue;
    const auto [number, is_new] = numbers.emplace(original_of(*node, *loop), groups.size());
    if (is_new) groups.emplace_back();
    groups[number->second].push_back(node);
  }
  return groups;
}

/// Whether two loops take the same steps, and the states of one are a prefix of the states of the other.
bool have_same_course(const Apply& a, const Apply& b) {
  const LoopParts first = parts_of(a);
  const LoopParts second = parts_of(b);
  const auto begin_alike = [](const std::vector<Variable>& x, const std::vector<Variable>& y) {
    const auto [in_x, in_y] = std::ranges::mismatch(x, y, Identity());
    return in_x == x.end() || in_y == y.end();
  };
  const bool stop_alike =
      first.stop.defined() == second.stop.defined() && (!first.stop.defined() || is(first.stop, second.stop));
  return is(first.runs, second.runs) && stop_alike && begin_alike(first.states, second.states) &&
         begin_alike(first.next, second.next);
}

/// The regions that each loop runs in.
class LoopRegions {
 public:
  explicit LoopRegions(std::span<const Variable> results) : order_({results.begin(), results.end()}) {
    visit(0, nullptr);
  }

  /// Whether the two loops can be merged without running anything in more circumstances than before.
  bool allows_merging(const Apply& a, const Apply& b) const {
    // One loop may run only under the condition that it has a step. Dropping that condition does not change when its
    // body runs, but it does change when its initial states are computed. So the other loop must have those states too.
    const auto is_covered = [&](const Apply& loop, const Apply& other) {
      return as_loop(loop)->state_count <= as_loop(other)->state_count &&
             regions_around_.at(&loop) == regions_.at(&other);
    };
    return regions_.at(&a) == regions_.at(&b) || is_covered(a, b) || is_covered(b, a);
  }

 private:
  /// `host` is the branch whose condition holds in the block, if there is one.
  void visit(int block, const NodeOrder::Entry* host) {
    for (const NodeOrder::Entry& entry : order_.entries(block)) {
      for (const int inner : entry.blocks) visit(inner, inner == entry.blocks[0] ? &entry : nullptr);
      if (as_loop(*entry.node) == nullptr) continue;
      const bool needs_step = host != nullptr && is(host->node->inputs()[0], entry.node->inputs()[Loop::runs]);
      regions_[entry.node].insert(entry.region);
      regions_around_[entry.node].insert(needs_step ? host->region : entry.region);
    }
  }

  NodeOrder order_;
  std::unordered_map<const Apply*, std::set<int>> regions_;
  /// The same regions, without an innermost condition that the loop has a step.
  std::unordered_map<const Apply*, std::set<int>> regions_around_;
};

/// Groups each loop with its copies that carry tangents. A copy joins only if it runs exactly when the loop does, and
/// needs none of the loop's results.
Groups with_tangent_copies(std::span<const Variable> results) {
  const LoopRegions regions(results);
  Groups groups;
  std::unordered_map<const Op*, std::vector<int>> groups_by_step;
  // A loop joins a group only if every loop that it depends on is in an earlier group, so merging makes no cycle.
  std::unordered_map<const Apply*, int> latest_group;
  for (const Apply* node : nodes_in_order(results)) {
    int latest = -1;
    for (const Variable& input : node->inputs()) latest = std::max(latest, latest_group.at(&input.node()));
    if (const Loop* loop = as_loop(*node)) {
      const auto fits = [&](int group) {
        const Apply& longest = with_most_states(groups[group]);
        return have_same_course(longest, *node) && regions.allows_merging(longest, *node);
      };
      std::vector<int>& candidates = groups_by_step[loop->step_op];
      const auto found = std::find_if(std::ranges::upper_bound(candidates, latest), candidates.end(), fits);
      if (found != candidates.end()) {
        latest = *found;
      } else {
        latest = static_cast<int>(groups.size());
        candidates.push_back(latest);
        groups.emplace_back();
      }
      groups[latest].push_back(node);
    }
    latest_group.emplace(node, latest);
  }
  return groups;
}

bool have_a_common_step(const Groups& groups) {
  std::unordered_set<const Op*> steps;
  for (const std::vector<const Apply*>& copies : groups) steps.insert(as_loop(*copies.front())->step_op);
  return steps.size() < groups.size();
}

/// The values that a variable of a loop's body has at all steps, and the row of a sequence that they come from.
struct AllSteps {
  Variable values;
  Variable row;
};

class Precomputation {
 public:
  Precomputation(const Variable& step, Detours& detours) : step_(step), detours_(detours) {}

  void visit(const Apply& node) {
    const Variable variable = node.output();
    if (is_row(node)) {
      known_.emplace(variable, AllSteps{node.inputs()[0], variable});
      return;
    }
    // None of these ops can fail on values, so moving them out of the loop cannot take the step's number out of an
    // error.
    const ScalarOp* scalar = variable.ndim() == 0 && is_float(variable.dtype()) ? scalar_op_of(node) : nullptr;
    const bool is_product = as_contraction(node) != nullptr;
    const bool is_view = is_op(node, "dimshuffle") || is_op(node, "cast");
    if (scalar == nullptr && !is_product && !is_view) return;

    const Site site(node.origin());
    const std::optional<AllSteps> all = for_all_steps(node);
    if (!all) return;
    if (!is_product) known_.emplace(variable, *all);
    const bool is_function = scalar != nullptr && scalar->domain == Domain::Floats && scalar->symbol.empty();
    if (is_product || is_function) {
      const Variable in_loop = node.with_inputs(node.inputs())->output();
      detours_.emplace_back(variable, precomputed(in_loop, all->values, step_, all->row));
    }
  }

 private:
  std::optional<AllSteps> for_all_steps(const Apply& node) const {
    std::vector<Variable> inputs;
    std::vector<bool> is_batched;
    Variable row;
    for (const Variable& input : node.inputs()) {
      const auto found = known_.find(input);
      if (found == known_.end() && varies_with(input, step_)) return std::nullopt;
      is_batched.push_back(found != known_.end());
      inputs.push_back(is_batched.back() ? found->second.values : input);
      if (is_batched.back()) row = found->second.row;
    }
    if (node.output().ndim() == max_rank) return std::nullopt;
    return AllSteps{primitive_of(node).batch({node, inputs, is_batched, count_of(step_)}).front().value, row};
  }

  Variable step_;
  Detours& detours_;
  VariableMap<AllSteps> known_;
};

bool has_loops(std::span<const Variable> results) {
  return std::ranges::any_of(nodes_in_order(results), [](const Apply* node) { return as_loop(*node) != nullptr; });
}

}  // namespace

std::vector<Variable> merge_loops(std::span<const Variable> results, const RewriteControl& control) {
  const Groups recording = with_recording_copies(nodes_in_order(results));
  std::vector<Variable> merged = merge_groups(results, recording, control);
  // Inner loops can be merged only after the loops around them, so repeat.
  for (bool goes_on = control.is_enabled(loop_merging) && have_a_common_step(recording); goes_on;) {
    const Groups groups = with_tangent_copies(merged);
    goes_on =
        std::ranges::any_of(groups, [](const auto& copies) { return copies.size() > 1; }) && have_a_common_step(groups);
    merged = merge_groups(merged, groups, control);
  }
  return merged;
}

std::vector<Variable> precompute_rows(std::span<const Variable> results, const RewriteControl& control) {
  if (!has_loops(results)) return {results.begin(), results.end()};
  const NodeOrder order({results.begin(), results.end()});
  Detours detours;
  for (int block = 0; block < order.block_count(); ++block) {
    for (const NodeOrder::Entry& entry : order.entries(block)) {
      const Loop* loop = as_loop(*entry.node);
      if (loop == nullptr || loop->has_stop) continue;
      bool keeps_steps = entry.node->origin().is_gradient;
      for (int i = 0; i < loop->stack_count; ++i) keeps_steps |= order.needs_value(entry.first_result + loop->stack(i));
      if (!keeps_steps) continue;
      Precomputation precomputation(entry.node->inputs()[Loop::step], detours);
      for (const NodeOrder::Entry& inner : order.entries(entry.blocks[1])) {
        if (inner.needs_value) precomputation.visit(*inner.node);
      }
    }
  }
  return with_detours(results, detours, row_precomputation, control);
}

}  // namespace kroton
