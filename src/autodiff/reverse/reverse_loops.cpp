// The part of `ReverseSweep` that handles loops. It pulls back through one step, and `run_backwards` then builds the
// loops that repeat that pullback for every step.

#include <kroton/elementwise.h>
#include <kroton/scan.h>
#include <kroton/shaping.h>

#include <algorithm>
#include <ranges>

#include "analysis/branch_path.h"
#include "autodiff/reverse/backward_loop.h"
#include "autodiff/reverse/reverse_sweep.h"
#include "ops/control/branch.h"
#include "ops/control/loop.h"
#include "ops/core/unique_op.h"
#include "ops/effects/after.h"
#include "ops/effects/print_op.h"
#include "ops/index/subtensor.h"

namespace kroton {
namespace {

/// Finds the single elements that a loop's body gathers inside branches. Without a record of these elements, the
/// gradient would need the whole array from every step.
class PickedElements {
 public:
  PickedElements(const NodeOrder& order, int body) : order_(order) { visit(body, false); }

  /// A record is 0 at the steps where its branches did not run. So an element that is also used elsewhere gets no
  /// record.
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
  BranchPath guards_;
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

/// Whether the types alone show that the loop has at least one step.
bool is_sure_to_run(const Apply& loop) {
  const Apply& count = loop.inputs()[Loop::count].node();
  return !count.inputs().empty() && primitive_of(count).value_from_shapes(count.inputs()).constant() > 0;
}

/// Whether the sequence has rows that the loop's gradient may not reach, or that were sliced off before the loop.
bool may_leave_rows_out(const Loop& loop, Variable sequence) {
  while (is_op(sequence.node(), "specify_shape")) sequence = sequence.node().inputs()[0];
  // Taps and `steps` slice a sequence, and `go_backwards` then reverses it.
  for (; is_gather(sequence.node()); sequence = sequence.node().inputs()[0]) {
    if (slices_off_rows(sequence.node())) return true;
  }
  return loop.has_stop || loop.options.truncate_gradient.has_value();
}

}  // namespace

void ReverseSweep::pull_back(const Entry& entry, const Loop& loop, const std::vector<Derivative>& cotangents) {
  const Exports with_steps = within_region([&] {
    if (std::ranges::any_of(cotangents, &Derivative::defined)) pull_back_steps(entry, loop, cotangents);
    sweep(entry.blocks[0]);
  });
  Exports without_steps = within_region([&] {
    for (int i = 0; i < loop.state_count; ++i) add(entry.inputs[Loop::initial(i)], cotangents[i]);
  });

  Variables of_stacks;
  for (const Derivative& cotangent : std::span(cotangents).subspan(loop.state_count)) {
    if (cotangent.defined()) of_stacks.push_back(cotangent.value);
  }
  std::unordered_set<int> sequences;
  for (const Entry& inner : order_.entries(entry.blocks[1])) {
    if (is_row(*inner.node)) sequences.insert(inner.inputs[0]);
  }
  for (const auto& [number, cotangent] : with_steps) {
    Cotangent& idle = without_steps[number];
    // If the loop has no step, a sequence is empty and needs no mask. Any other variable that the body reads takes no
    // part, so its cotangent is absent.
    const bool needs_mask = meets_slope_[number] && !sequences.contains(number) && !is_sure_to_run(*entry.node);
    const Derivative total = idle.is_zero()
                                 ? filler_like(variable(number), needs_mask ? Masking::Lasting : cotangent.masking())
                                 : idle.total();
    // `after` makes the stacks' cotangents needed even when the loop has no step. Otherwise they would move inside this
    // branch, and the gradients of a chain of loops would nest inside one another.
    idle.terms = {total.with_value(after(total.value, of_stacks))};
  }
  add_either(entry.node->inputs()[Loop::runs], {with_steps, without_steps});
}

void ReverseSweep::reach_from(int start, Paths paths, std::unordered_set<int>& reached) const {
  for (std::vector pending{start}; !pending.empty();) {
    const int number = pending.back();
    pending.pop_back();
    if (!leads_to_wrt_[number] || reached.contains(number)) continue;
    reached.insert(number);
    const Entry& source = order_.entry_of(number);
    if (source.depth <= depth_) continue;
    for (int i = 0; i < std::ssize(source.inputs); ++i) {
      const Primitive& op = primitive_of(*source.node);
      if (paths == Paths::Possible || (op.always_pulls_back_to(i) && op.masking() == Masking::None))
        pending.push_back(source.inputs[i]);
    }
  }
}

ReverseSweep::Flow ReverseSweep::flow_through(const Entry& entry, const Loop& loop,
                                              const std::vector<Derivative>& cotangents) const {
  Flow flow;
  std::unordered_set<int> reached;
  std::unordered_set<int> at_last_step;
  for (int i = 0; i < entry.node->output_count(); ++i) {
    if (!cotangents[i].defined()) continue;
    reach_from(entry.inputs[loop.next(0) + i], Paths::Possible, reached);
    if (!cotangents[i].is_masked()) reach_from(entry.inputs[loop.next(0) + i], Paths::Certain, at_last_step);
    if (i >= loop.state_count) continue;
    flow.states.push_back(i);
    flow.maskings.push_back(cotangents[i].is_masked() ? Masking::Lasting : Masking::None);
  }
  // A cotangent that reaches a state flows on into that state's next value, so repeat until no new state is found.
  for (bool changed = true; changed;) {
    changed = false;
    for (int i = 0; i < loop.state_count; ++i) {
      if (!reached.contains(entry.inputs[loop.state(i)]) || std::ranges::count(flow.states, i) != 0) continue;
      flow.states.push_back(i);
      changed = true;
      int next = entry.inputs[loop.next(i)];
      reach_from(next, Paths::Possible, reached);
      if (is_op(*order_.entry_of(next).node, "specify_shape")) next = order_.entry_of(next).inputs[0];
      // If nothing is sure to use the state's value after the last step, that value takes no part, and needs a mask.
      flow.maskings.push_back(at_last_step.contains(next) ? Masking::None : Masking::Lasting);
    }
  }
  return flow;
}

void ReverseSweep::pull_back_steps(const Entry& entry, const Loop& loop, const std::vector<Derivative>& cotangents) {
  const Variable& step_number = entry.node->inputs()[Loop::step];
  Flow flow = flow_through(entry, loop, cotangents);
  BackwardStep step{.loop = *entry.node, .prints = prints_in(*entry.node)};
  for (const int i : flow.states)
    // Negative indices keep these placeholders distinct from the loop's own states.
    step.states.push_back({.incoming = state_at(entry.node->inputs()[Loop::initial(i)], step_number, -1 - i)});

  std::vector<Derivative> of_states;
  std::map<int, Derivative> of_rows;
  const auto sweep_body = [&] {
    for (std::size_t k = 0; k < flow.states.size(); ++k)
      add(entry.inputs[loop.next(flow.states[k])], {step.states[k].incoming, flow.maskings[k]});
    for (int i = 0; i < loop.stack_count; ++i) {
      const Derivative& whole = cotangents[loop.stack(i)];
      if (whole.defined())
        add(entry.inputs[loop.collected(i)], whole.with_value(bare_row_at(whole.value, step_number)));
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
  const auto fits = [](const Derivative& of_state, Masking masking) {
    return masking != Masking::None || (of_state.defined() && !of_state.is_masked());
  };
  if (!std::ranges::equal(of_states, flow.maskings, fits)) {
    // Some state needs a mask after all. Mask every state, so that the second sweep is sure to be the last.
    std::ranges::fill(flow.maskings, Masking::Lasting);
    of_outer = within_region(sweep_body);
  }

  for (std::size_t k = 0; k < of_states.size(); ++k) {
    const auto carried = [masking = flow.maskings[k]](const Derivative& cotangent, const Variable& like) {
      return (cotangent.defined() ? Cotangent{{cotangent}}.total(masking) : filler_like(like, masking)).value;
    };
    const int i = flow.states[k];
    step.states[k].last = carried(cotangents[i], entry.node->inputs()[Loop::initial(i)]);
    step.states[k].outgoing = carried(of_states[k], step.states[k].incoming);
  }
  for (const auto& [number, cotangent] : of_outer)
    step.sums.push_back({variable(number), cotangent.values(cotangent.masking()), cotangent.masking()});
  for (const auto& [number, cotangent] : of_rows) {
    const Variable sequence = variable(number).node().inputs()[0];
    const bool needs_mask = meets_slope_[number] && may_leave_rows_out(loop, sequence);
    step.rows.push_back({sequence, cotangent, needs_mask ? Masking::Lasting : cotangent.masking});
  }
  note_computed(order_, entry.blocks[1], step);
  const LoopGradients gradients = run_backwards(step, forms_);

  // The copies of the body have no prints, so the original loop must run too.
  Variables printing;
  for (int i = 0; i < entry.node->output_count() && !step.prints.empty(); ++i) {
    if (cotangents[i].defined()) printing.push_back(entry.node->output(i));
  }
  for (std::size_t k = 0; k < flow.states.size(); ++k) {
    const int initial = entry.inputs[Loop::initial(flow.states[k])];
    const Derivative gradient{after(gradients.states[k], printing), flow.maskings[k]};
    const std::optional<std::int64_t> limit = loop.options.truncate_gradient;
    add(initial, limit ? only_where(steps_taken(*entry.node) <= *limit, gradient) : gradient);
  }
  for (std::size_t k = 0; const int number : std::views::keys(of_outer)) {
    add(number, {after(gradients.sums[k], printing), step.sums[k].masking});
    ++k;
  }
  for (std::size_t k = 0; const int number : std::views::keys(of_rows)) {
    add(order_.entry_of(number).inputs[0], {after(gradients.rows[k], printing), step.rows[k].masking});
    ++k;
  }
}

}  // namespace kroton
