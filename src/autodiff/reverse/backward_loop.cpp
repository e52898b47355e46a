// A loop's gradient has two parts: a copy of the loop that also records what the pullback reads, and a loop that goes
// backwards over those records. The copy has the same step as the original, so that `merge_loops` can merge the two.

#include "autodiff/reverse/backward_loop.h"

#include <kroton/elementwise.h>
#include <kroton/indexing.h>
#include <kroton/shaping.h>

#include <algorithm>
#include <utility>

#include "autodiff/reverse/cotangent.h"
#include "autodiff/reverse/step_variation.h"
#include "graph/substitution.h"
#include "ops/control/loop.h"
#include "ops/core/unique_op.h"
#include "ops/elementwise/scalar_op.h"
#include "ops/index/subtensor.h"
#include "ops/linalg/contraction.h"

namespace kroton {
namespace {

/// Consecutive steps of the original loop.
struct Segment {
  /// Undefined if the segment covers every row of the loop's sequences.
  Variable first;
  Variable count;

  Variable rows_of(const Variable& sequence) const {
    return first.defined() ? sequence[slice(first, first + count)] : sequence;
  }
};

/// Builds a new loop from the initial and next values of its states, and the values to collect.
class LoopBuilder {
 public:
  LoopBuilder(const Variable& count, bool backwards) : parts_{new_step(count, backwards)} { collect(step()); }

  const Variable& step() const { return parts_.step; }

  Variable add_state(const Variable& initial) {
    parts_.next.emplace_back();
    return parts_.states.emplace_back(state_at(initial, step(), static_cast<int>(parts_.states.size())));
  }

  void set_next(const Variable& state, const Variable& value) { parts_.next[index_of(state)] = as_next(value, state); }

  /// A row of a sequence needs no stack, because the sequence is that stack already.
  void collect(const Variable& value) {
    if (is_own_row(value)) return;
    const bool is_new = stacks_.emplace(value, parts_.collected.size()).second;
    if (is_new) parts_.collected.push_back(value);
  }

  void finish() { loop_ = make_loop(parts_); }

  Variable last(const Variable& state) const { return loop_->output(index_of(state)); }

  Variable stack(const Variable& value) const {
    if (is_own_row(value)) return value.node().inputs()[0];
    return loop_->output(static_cast<int>(parts_.states.size() + stacks_.at(value)));
  }

 private:
  bool is_own_row(const Variable& value) const { return is_row(value.node()) && is(value.node().inputs()[1], step()); }

  int index_of(const Variable& state) const {
    const auto found = std::ranges::find_if(parts_.states, [&](const Variable& one) { return is(one, state); });
    return static_cast<int>(found - parts_.states.begin());
  }

  LoopParts parts_;
  VariableMap<std::size_t> stacks_;
  std::shared_ptr<const Apply> loop_;
};

bool is_recording_copy(const Apply& copy, const Apply& loop) {
  const auto original = std::span(loop.inputs()).first(as_loop(loop)->stop());
  return copy.inputs().size() > loop.inputs().size() &&
         std::ranges::equal(original, std::span(copy.inputs()).first(original.size()), Identity());
}

class LoopReversal {
 public:
  LoopReversal(const BackwardStep& step, const std::vector<Variable>& roots, Detour detour)
      : step_(step),
        forward_(parts_of(step.loop)),
        taken_(steps_taken(step.loop)),
        detour_(std::move(detour)),
        variation_(with_forward_values(roots), forward_.step, detour_) {
    post_order(roots, [&](const Variable& variable) {
      if (!is_recorded(variable))
        return in_body(variable) ? sources_of(variable, detour_) : std::span<const Variable>();
      records_.push_back(variable);
      return std::span<const Variable>();
    });
  }

  LoopGradients run() const {
    LoopGradients at_end{{}, std::vector<Variable>(step_.sums.size()), std::vector<Variable>(step_.rows.size())};
    for (const BackwardStep::State& state : step_.states) at_end.states.push_back(state.last);
    if (const auto limit = forward_.options.truncate_gradient) return over_last_steps(*limit, at_end);
    if (const auto length = forward_.options.checkpoint_every) return from_checkpoints(*length, at_end);
    return reverse({forward_.stop.defined() ? Variable(0) : Variable(), taken_}, recorded_stacks(), at_end);
  }

 private:
  bool in_body(const Variable& variable) const { return varies_with(variable, forward_.step); }

  std::vector<Variable> with_forward_values(std::vector<Variable> roots) const {
    roots.insert(roots.end(), forward_.next.begin(), forward_.next.end());
    for (const auto& [element, value] : step_.picked) roots.push_back(value);
    return roots;
  }

  /// Whether the step computes the variable anyway, so that recording it costs only the store.
  bool is_computed_anyway(const Variable& variable) const {
    const auto is_copied = [&](const Apply* inner) { return is_recording_copy(variable.node(), *inner); };
    return step_.computed.contains(variable) || step_.picked.contains(variable) ||
           (as_loop(variable.node()) != nullptr && std::ranges::any_of(step_.inner_loops, is_copied));
  }

  /// For each record, the value that a step collects.
  std::vector<Variable> recorded_values() const {
    std::vector<Variable> values = records_;
    for (Variable& value : values) {
      if (step_.picked.contains(value)) value = step_.picked.at(value);
    }
    return values;
  }

  /// Whether the backward loop reads the variable from a stack. The backward loop recomputes everything else: values
  /// that depend on no state, views, and values whose shape may change from step to step.
  bool is_recorded(const Variable& variable) const {
    const Apply& node = variable.node();
    if (is_state(node)) return std::ranges::any_of(forward_.states, [&](const Variable& x) { return is(x, variable); });
    if (!is_computed_anyway(variable) || !variation_.depends_on_states(variable)) return false;
    const bool is_view = primitive_of(node).only_moves_elements() && !is_gather(node);
    return !is_view && !variation_.may_change_shape(variable);
  }

  std::vector<Variable> recorded_stacks() const {
    LoopParts parts = forward_;
    std::ranges::copy(recorded_values(), std::back_inserter(parts.collected));
    parts.options.recorded += static_cast<int>(records_.size());
    const std::vector<Variable> results = make_loop(parts)->outputs();
    return {results.end() - std::ssize(records_), results.end()};
  }

  /// A substitution that copies parts of the original body into a new loop over a segment. `known` holds the
  /// replacements of the states, and of any other variables that the new loop does not compute.
  Substitution moved_to(const Variable& step, const Segment& segment, VariableMap<Variable> known) const {
    known.emplace(forward_.step, segment.first.defined() ? segment.first + step : step);
    for (const Variable& variable : variation_.variables()) {
      const std::vector<Variable>& inputs = variable.node().inputs();
      if (is_row(variable.node()) && is(inputs[1], forward_.step))
        known.emplace(variable, row_at(segment.rows_of(inputs[0]), step));
    }
    return Substitution(std::move(known), {}, [this](const Variable& variable) {
      if (step_.prints.contains(variable)) return &variable.node().inputs().front();
      return in_body(variable) ? detour_(variable) : &variable;
    });
  }

  /// Runs the original loop over a segment. Returns its last states, and then the stacks of `collected`.
  std::vector<Variable> replay(const Segment& segment, std::span<const Variable> initial,
                               std::span<const Variable> collected) const {
    LoopBuilder loop(segment.count, false);
    VariableMap<Variable> states;
    for (std::size_t i = 0; i < initial.size(); ++i) states.emplace(forward_.states[i], loop.add_state(initial[i]));
    Substitution moved = moved_to(loop.step(), segment, std::move(states));
    for (std::size_t i = 0; i < initial.size(); ++i) loop.set_next(moved(forward_.states[i]), moved(forward_.next[i]));
    for (const Variable& value : collected) loop.collect(moved(value));
    loop.finish();
    std::vector<Variable> results;
    for (const Variable& state : forward_.states) results.push_back(loop.last(moved(state)));
    for (const Variable& value : collected) results.push_back(loop.stack(moved(value)));
    return results;
  }

  /// The contraction that computes the term, if it can be deferred until after the loop and then done for all steps at
  /// once. Otherwise null.
  const Apply* as_deferrable(const Variable& term, std::ptrdiff_t operands_in_body) const {
    const Apply& node = (is_op(term.node(), "sum_to") ? term.node().inputs()[0] : term).node();
    const auto is_stackable = [&](const Variable& x) { return !variation_.may_change_shape(x) && x.ndim() < max_rank; };
    const auto varying = std::ranges::count_if(node.inputs(), [&](const Variable& x) { return in_body(x); });
    const bool qualifies = as_contraction(node) != nullptr && std::ranges::all_of(node.inputs(), is_stackable);
    return qualifies && varying == operands_in_body ? &node : nullptr;
  }

  /// Goes backwards over a segment, given a stack for each record and the gradients from the steps after the segment.
  LoopGradients reverse(const Segment& segment, std::span<const Variable> stacks, const LoopGradients& later) const {
    LoopBuilder loop(segment.count, !goes_backwards(forward_.step));
    VariableMap<Variable> known;
    for (std::size_t i = 0; i < records_.size(); ++i) known.emplace(records_[i], row_at(stacks[i], loop.step()));
    for (std::size_t i = 0; i < step_.states.size(); ++i)
      known.emplace(step_.states[i].incoming, loop.add_state(later.states[i]));
    Substitution moved = moved_to(loop.step(), segment, std::move(known));
    for (const BackwardStep::State& state : step_.states) loop.set_next(moved(state.incoming), moved(state.outgoing));

    const auto collect_operands = [&](const Apply& product) {
      for (const Variable& operand : product.inputs()) {
        if (in_body(operand)) loop.collect(moved(operand));
      }
    };
    std::vector<Variable> totals(step_.sums.size());
    for (std::size_t i = 0; i < totals.size(); ++i) {
      std::vector<Variable> terms;
      for (const Variable& term : step_.sums[i].terms) {
        if (const Apply* product = as_deferrable(term, 2)) {
          collect_operands(*product);
        } else {
          terms.push_back(moved(term));
        }
      }
      if (terms.empty()) continue;
      totals[i] = loop.add_state(later.sums[i].defined() ? later.sums[i] : step_.sums[i].nothing());
      terms.insert(terms.begin(), totals[i]);
      loop.set_next(totals[i], sum_of_gradients(std::move(terms)));
    }
    for (const BackwardStep::Row& row : step_.rows) {
      if (const Apply* product = as_deferrable(row.cotangent.value, 1)) {
        collect_operands(*product);
      } else {
        loop.collect(moved(row.cotangent.value));
      }
    }
    loop.finish();

    const auto for_all_steps = [&](const Apply& product, bool sums_steps, const Extents& extents) {
      std::vector<Variable> operands = product.inputs();
      const std::array varies{in_body(operands[0]), in_body(operands[1])};
      for (Variable& operand : operands) {
        if (in_body(operand)) operand = loop.stack(moved(operand));
      }
      const Contraction labels = with_leading_axis(*as_contraction(product), varies[0], varies[1], !sums_steps);
      const Masking masking = labels.masks_result ? Masking::Lasting : Masking::None;
      return sum_to(Derivative{contract(operands[0], operands[1], labels), masking}, extents).value;
    };
    LoopGradients gradients;
    for (const BackwardStep::State& state : step_.states) gradients.states.push_back(loop.last(moved(state.incoming)));
    for (std::size_t i = 0; i < totals.size(); ++i) {
      std::vector<Variable> terms;
      if (totals[i].defined() || later.sums[i].defined())
        terms.push_back(totals[i].defined() ? loop.last(totals[i]) : later.sums[i]);
      for (const Variable& term : step_.sums[i].terms) {
        if (const Apply* product = as_deferrable(term, 2))
          terms.push_back(for_all_steps(*product, true, shape(step_.sums[i].target)));
      }
      gradients.sums.push_back(sum_of_gradients(std::move(terms)));
    }
    for (std::size_t i = 0; i < step_.rows.size(); ++i) {
      const auto& [sequence, cotangent, masking] = step_.rows[i];
      const Apply* product = as_deferrable(cotangent.value, 1);
      const Variable stack = product != nullptr ? for_all_steps(*product, false, shape(segment.rows_of(sequence)))
                                                : loop.stack(moved(cotangent.value));
      const Variable rows = masked(cotangent.with_value(stack), masking).value;
      const Variable whole = later.rows[i].defined() ? later.rows[i] : step_.rows[i].nothing();
      gradients.rows.push_back(segment.first.defined() ? set_subtensor(segment.rows_of(whole), rows) : rows);
    }
    return gradients;
  }

  LoopGradients over_last_steps(std::int64_t limit, const LoopGradients& at_end) const {
    std::vector<Variable> stacks = recorded_stacks();
    for (Variable& stack : stacks) stack = stack[slice(-limit, none)];
    const Variable count = minimum(taken_, limit);
    return reverse({taken_ - count, count}, stacks, at_end);
  }

  /// A first loop stores the states at the start of each segment. A second loop takes the segments from last to first,
  /// replays each segment and goes backwards over it.
  LoopGradients from_checkpoints(std::int64_t length, LoopGradients gradients) const {
    const Variable segment_count = floor_div(taken_ - 1, length) + 1;
    const auto segment_at = [&](const Variable& number) {
      return Segment{number * length, minimum(taken_ - number * length, length)};
    };

    LoopBuilder out(segment_count, false);
    std::vector<Variable> starts;
    for (const Variable& state : forward_.states) {
      starts.push_back(out.add_state(state.node().inputs()[0]));
      out.collect(starts.back());
    }
    const std::vector<Variable> ends = replay(segment_at(out.step()), starts, {});
    for (std::size_t i = 0; i < starts.size(); ++i) out.set_next(starts[i], ends[i]);
    out.finish();

    LoopBuilder back(segment_count, true);
    for (Variable& start : starts) start = row_at(out.stack(start), back.step());
    for (Variable& state : gradients.states) state = back.add_state(state);
    for (std::size_t i = 0; i < step_.sums.size(); ++i) gradients.sums[i] = back.add_state(step_.sums[i].nothing());
    for (std::size_t i = 0; i < step_.rows.size(); ++i) gradients.rows[i] = back.add_state(step_.rows[i].nothing());
    const Segment segment = segment_at(back.step());
    const std::vector<Variable> replayed = replay(segment, starts, recorded_values());
    const LoopGradients next = reverse(segment, std::span(replayed).last(records_.size()), gradients);

    constexpr std::array lists{&LoopGradients::states, &LoopGradients::sums, &LoopGradients::rows};
    for (const auto list : lists) {
      for (std::size_t i = 0; i < (next.*list).size(); ++i) back.set_next((gradients.*list)[i], (next.*list)[i]);
    }
    back.finish();
    for (const auto list : lists) {
      for (Variable& state : gradients.*list) state = back.last(state);
    }
    return gradients;
  }

  const BackwardStep& step_;
  LoopParts forward_;
  Variable taken_;
  Detour detour_;
  StepVariation variation_;
  /// The variables of the original body that the pullback reads from stacks.
  std::vector<Variable> records_;
};

}  // namespace

LoopGradients run_backwards(const BackwardStep& step, StableForms& forms) {
  std::vector<Variable> roots;
  for (const BackwardStep::State& state : step.states) roots.push_back(state.outgoing);
  for (const BackwardStep::Sum& sum : step.sums) roots.insert(roots.end(), sum.terms.begin(), sum.terms.end());
  for (const BackwardStep::Row& row : step.rows) roots.push_back(row.cotangent.value);
  // No rewrite can look through a stack later, so the slopes must take their stable forms now.
  forms.visit(roots);
  return LoopReversal(step, roots, forms.detour()).run();
}

}  // namespace kroton
