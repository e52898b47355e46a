// The reverse sweep's way through a loop: it pulls back through one step, and has that run for every step.

#include <kroton/elementwise.h>
#include <kroton/scan.h>
#include <kroton/shaping.h>

#include <algorithm>
#include <ranges>

#include "autodiff/backward_loop.h"
#include "autodiff/sweep.h"
#include "ops/after.h"
#include "ops/branch.h"
#include "ops/loop.h"
#include "ops/subtensor.h"
#include "ops/unique_op.h"

namespace kroton {
namespace {

/// A side of a branch.
struct Guard {
  Variable condition;
  bool holds;
};

/// The single elements that a loop's body picks out under branches. Without a record of them, its gradient would need
/// the whole array of every step.
class PickedElements {
 public:
  PickedElements(const NodeOrder& order, int body) : order_(order) { visit(body, false); }

  /// A record is 0 where its branches did not run, and so serves only an element that nothing else could read.
  VariableMap<Variable> records() && {
    std::erase_if(records_, [&](const auto& record) { return used_elsewhere_.contains(record.first); });
    return std::move(records_);
  }

 private:
  void visit(int block, bool is_in_inner_loop) {
    for (const NodeOrder::Entry& entry : order_.entries(block)) {
      for (const int inner : entry.blocks) {
        if (as_branch(*entry.node) == nullptr) {
          visit(inner, true);
          continue;
        }
        guards_.push_back({entry.node->inputs()[0], inner == entry.blocks[0]});
        visit(inner, is_in_inner_loop);
        guards_.pop_back();
      }
      const Variable element = entry.node->output();
      if (!is_gather(*entry.node) || element.ndim() > 0) continue;
      if (entry.needs_value && !guards_.empty() && !is_in_inner_loop) {
        record(element);
      } else {
        used_elsewhere_.insert(element);
      }
    }
  }

  void record(Variable value) {
    Variable& otherwise = records_.try_emplace(value, cast(0, value.dtype())).first->second;
    for (const auto& [condition, holds] : std::views::reverse(guards_))
      value = holds ? ifelse(condition, value, otherwise) : ifelse(condition, otherwise, value);
    otherwise = value;
  }

  const NodeOrder& order_;
  std::vector<Guard> guards_;
  VariableMap<Variable> records_;
  VariableSet used_elsewhere_;
};

void note_computed(const NodeOrder& order, int body, BackwardStep& step) {
  for (const NodeOrder::Entry& entry : order.entries(body)) {
    for (int i = 0; i < entry.node->output_count(); ++i) {
      if (order.needs_value(entry.first_result + i)) step.computed.insert(entry.node->output(i));
    }
    if (as_loop(*entry.node) != nullptr && entry.needs_value) step.inner_loops.push_back(entry.node);
  }
  step.picked = PickedElements(order, body).records();
}

}  // namespace

void ReverseSweep::pull_back(const Entry& entry, const Loop& loop, const std::vector<Cotangent>& cotangents) {
  const Exports with_steps = within_region([&] {
    if (!std::ranges::all_of(cotangents, &Cotangent::is_zero)) pull_back_steps(entry, loop, cotangents);
    sweep(entry.blocks[0]);
  });
  Exports without_steps = within_region([&] {
    for (int i = 0; i < loop.state_count; ++i) add(entry.inputs[Loop::initial(i)], cotangents[i]);
  });
  // Were they needed only if there is a step, the gradients of a chain of loops would lie inside one another.
  Variables of_stacks;
  for (const Cotangent& cotangent : std::span(cotangents).subspan(loop.state_count))
    of_stacks.insert(of_stacks.end(), cotangent.terms.begin(), cotangent.terms.end());
  for (const int number : std::views::keys(with_steps)) {
    Cotangent& idle = without_steps[number];
    idle.terms = {after(idle.is_zero() ? zeros_like(variable(number)) : idle.total(), of_stacks)};
  }
  add_either(entry.node->inputs()[Loop::runs], {with_steps, without_steps}, false);
}

void ReverseSweep::reach_from(int start, Paths paths, std::unordered_set<int>& reached) const {
  for (std::vector pending{start}; !pending.empty();) {
    const int number = pending.back();
    pending.pop_back();
    if (!leads_to_wrt_[number] || !reached.insert(number).second) continue;
    const Entry& source = order_.entry_of(number);
    if (source.depth <= depth_) continue;
    for (int i = 0; i < std::ssize(source.inputs); ++i) {
      if (paths == Paths::Possible || primitive_of(*source.node).always_pulls_back_to(i))
        pending.push_back(source.inputs[i]);
    }
  }
}

ReverseSweep::Flow ReverseSweep::flow_through(const Entry& entry, const Loop& loop,
                                              const std::vector<Cotangent>& cotangents) const {
  Flow flow{{}, false};
  std::unordered_set<int> reached;
  std::unordered_set<int> at_last_step;
  for (int i = 0; i < entry.node->output_count(); ++i) {
    if (cotangents[i].is_zero()) continue;
    reach_from(entry.inputs[loop.next(0) + i], Paths::Possible, reached);
    reach_from(entry.inputs[loop.next(0) + i], Paths::Certain, at_last_step);
    if (i < loop.state_count) flow.states.push_back(i);
  }
  for (std::size_t known = -1; known != flow.states.size();) {
    known = flow.states.size();
    for (int i = 0; i < loop.state_count; ++i) {
      if (!reached.contains(entry.inputs[loop.state(i)]) || std::ranges::count(flow.states, i) != 0) continue;
      flow.states.push_back(i);
      int next = entry.inputs[loop.next(i)];
      reach_from(next, Paths::Possible, reached);
      if (is_op(*order_.entry_of(next).node, "specify_shape")) next = order_.entry_of(next).inputs[0];
      flow.starts_at_zero = flow.starts_at_zero || !at_last_step.contains(next);
    }
  }
  return flow;
}

void ReverseSweep::pull_back_steps(const Entry& entry, const Loop& loop, const std::vector<Cotangent>& cotangents) {
  const Variable& step_number = entry.node->inputs()[Loop::step];
  const Flow flow = flow_through(entry, loop, cotangents);
  BackwardStep step{.loop = *entry.node};
  for (const int i : flow.states) {
    const Variable last =
        cotangents[i].is_zero() ? zeros_like(entry.node->inputs()[Loop::initial(i)]) : cotangents[i].total();
    step.states.push_back({last, state_at(last, step_number, loop.state_count + i)});
  }

  // What the last step computes for no one must add nothing, whatever its slope.
  bool masked =
      flow.starts_at_zero || std::ranges::any_of(std::span(cotangents).first(loop.state_count), &Cotangent::masked);
  std::vector<Cotangent> of_states;
  Exports of_rows;
  const auto sweep_body = [&] {
    for (std::size_t k = 0; k < flow.states.size(); ++k)
      add(entry.inputs[loop.next(flow.states[k])], {{step.states[k].incoming}, masked});
    for (int i = 0; i < loop.stack_count; ++i) {
      const Cotangent& whole = cotangents[loop.stack(i)];
      if (!whole.is_zero())
        add(entry.inputs[loop.collected(i)], {{bare_row_at(whole.total(), step_number)}, whole.masked});
    }
    entered_loops_.push_back(loop.step_op);
    sweep(entry.blocks[1]);
    entered_loops_.pop_back();
    of_states.clear();
    for (const int i : flow.states) of_states.push_back(take(entry.inputs[loop.state(i)]));
    for (const Entry& inner : order_.entries(entry.blocks[1])) {
      if (is_row(*inner.node) && !cotangents_[inner.first_result].is_zero())
        of_rows[inner.first_result] = take(inner.first_result);
    }
  };
  Exports of_outer = within_region(sweep_body);
  if (!masked && std::ranges::any_of(of_states, &Cotangent::masked)) {
    masked = true;
    of_outer = within_region(sweep_body);
  }

  for (std::size_t k = 0; k < of_states.size(); ++k)
    step.states[k].outgoing = of_states[k].is_zero() ? zeros_like(step.states[k].incoming) : of_states[k].total();
  for (const auto& [number, cotangent] : of_outer) step.sums.push_back({variable(number), cotangent.terms});
  for (const auto& [number, cotangent] : of_rows)
    step.rows.push_back({variable(number).node().inputs()[0], cotangent.total()});
  note_computed(order_, entry.blocks[1], step);

  const LoopGradients gradients = run_backwards(step, forms_);
  // The zeros of what the loop or its gradient does not come to must stay zeros.
  const bool is_truncated = loop.options.truncate_gradient.has_value();
  for (std::size_t k = 0; k < flow.states.size(); ++k)
    add(entry.inputs[Loop::initial(flow.states[k])], {{gradients.states[k]}, masked || is_truncated});
  for (auto next = gradients.sums.begin(); const auto& [number, cotangent] : of_outer)
    add(number, {{*next++}, cotangent.masked});
  for (auto next = gradients.rows.begin(); const auto& [number, cotangent] : of_rows)
    add(order_.entry_of(number).inputs[0], {{*next++}, cotangent.masked || is_truncated || loop.has_stop});
}

}  // namespace kroton
