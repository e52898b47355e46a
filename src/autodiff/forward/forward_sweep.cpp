#include "autodiff/forward/forward_sweep.h"

#include <kroton/elementwise.h>
#include <kroton/scan.h>
#include <kroton/shaping.h>

#include <algorithm>

#include "graph/substitution.h"
#include "ops/control/branch.h"
#include "ops/control/loop.h"
#include "ops/effects/after.h"
#include "ops/effects/print_op.h"
#include "rewrite/gradient_marks.h"

namespace kroton {
namespace {

/// A copy of the loop's parts without the print ops of the original body.
LoopParts without_prints(LoopParts parts, const VariableSet& prints) {
  Substitution silenced({}, {}, [&](const Variable& variable) -> const Variable* {
    if (prints.contains(variable)) return &variable.node().inputs().front();
    return varies_with(variable, parts.step) ? nullptr : &variable;
  });
  parts.next = silenced(parts.next);
  parts.collected = silenced(parts.collected);
  if (parts.stop.defined()) parts.stop = silenced(parts.stop);
  return parts;
}

}  // namespace

ForwardSweep::ForwardSweep(const TangentFlow& flow, const StableForms& forms, std::span<const Seed> seeds)
    : flow_(flow), forms_(forms) {
  for (const Seed& seed : seeds) seeds_[seed.variable] = seeds_[seed.variable] + seed.derivative;
  for (const Variable& variable : flow.order()) {
    const Apply& node = variable.node();
    if (is_state(node)) {
      int& free_index = free_indices_[node.inputs()[1]];
      free_index = std::max(free_index, index_of_state(variable) + 1);
    }
    if (const Loop* loop = as_loop(node); loop != nullptr && loop->options.truncate_gradient) {
      for (int i = 0; i < loop->state_count; ++i) truncated_states_.insert(node.inputs()[loop->state(i)]);
    }
  }

  if (free_indices_.empty()) return;
  std::vector<Variable> beginnings;
  std::ranges::copy_if(flow.active(), std::back_inserter(beginnings),
                       [&](const Variable& x) { return begins_mask(x); });
  likely_masked_ = flow.downstream_of(beginnings);
}

bool ForwardSweep::begins_mask(const Variable& variable) const {
  if (const auto seed = seeds_.find(variable); seed != seeds_.end()) return seed->second.is_masked();
  const Apply& node = variable.node();
  const auto is_active = [&](const Variable& x) { return flow_.active().contains(x); };
  if (is_state(node)) return !is_active(node.inputs()[0]) || truncated_states_.contains(variable);
  if (const Branch* branch = as_branch(node))
    return !branch->is_guard && !std::ranges::all_of(flow_.sources_of(variable), is_active);
  if (const Loop* loop = as_loop(node)) return loop->options.truncate_gradient.has_value();
  return forms_.find(variable) == nullptr && primitive_of(node).masking() == Masking::Lasting;
}

Derivative ForwardSweep::tangent_of(const Variable& variable) const {
  const auto found = tangents_.find(variable);
  return found != tangents_.end() ? found->second : Derivative();
}

std::vector<Derivative> ForwardSweep::run() {
  for (const Variable& variable : flow_.order()) {
    if (!flow_.active().contains(variable) || tangents_.contains(variable)) continue;
    const Apply& node = variable.node();
    const Site site(Origin{node.origin().where, node.origin().operation, true});
    const auto is_moved = [&](const Variable& result) {
      return flow_.active().contains(result) && std::ranges::any_of(flow_.sources_of(result), [&](const Variable& x) {
               return flow_.active().contains(x);
             });
    };
    std::vector<Derivative> tangents =
        std::ranges::any_of(node.outputs(), is_moved) ? push_forward(node) : std::vector<Derivative>();
    tangents.resize(node.output_count());
    for (int i = 0; i < node.output_count(); ++i) {
      const Variable result = node.output(i);
      if (!flow_.active().contains(result)) continue;
      // A brief mask serves only the op's own formula, so it ends here.
      Derivative tangent = tangents[i].masking == Masking::Brief ? unmasked(tangents[i]) : tangents[i];
      if (const auto seed = seeds_.find(result); seed != seeds_.end()) tangent = tangent + seed->second;
      tangents_.emplace(result, std::move(tangent));
    }
  }
  std::vector<Derivative> results;
  for (const Variable& root : flow_.roots()) results.push_back(tangent_of(root));
  return results;
}

std::vector<Derivative> ForwardSweep::push_forward(const Apply& node) {
  if (const StableForms::Form* form = forms_.find(node.output())) {
    Derivative tangent = tangent_of(form->value);
    if (!tangent.defined()) return {};
    // This `where` changes no value. It makes a later gradient mask the elements that only the stable form computes.
    if (form->masks) tangent.value = where(constant(true), tangent.value, 0);
    return {tangent.with_value(mark_skipped(tangent.value, form->skipped))};
  }
  if (is_state(node)) return {add_state(node.output())};
  if (const Branch* branch = as_branch(node)) return push_forward(node, *branch);
  if (const Loop* loop = as_loop(node)) return push_forward(node, *loop);

  const Primitive& op = primitive_of(node);
  std::vector<Derivative> tangents;
  for (int i = 0; i < std::ssize(node.inputs()); ++i)
    tangents.push_back(op.pushes_forward_from(i) ? tangent_of(node.inputs()[i]) : Derivative());
  return std::ranges::any_of(tangents, &Derivative::defined) ? op.push_forward({node, tangents})
                                                             : std::vector<Derivative>();
}

std::vector<Derivative> ForwardSweep::push_forward(const Apply& node, const Branch& branch) const {
  std::vector<Derivative> tangents(branch.result_count);
  std::vector<int> moved;
  std::array<Variables, 2> values;
  for (int i = 0; i < branch.result_count; ++i) {
    const std::array sides{node.inputs()[branch.input_for(0, i)], node.inputs()[branch.input_for(1, i)]};
    const std::array given{tangent_of(sides[0]), tangent_of(sides[1])};
    if (!flow_.active().contains(node.output(i)) || std::ranges::none_of(given, &Derivative::defined)) continue;
    const bool is_one_sided = !branch.is_guard && !std::ranges::all_of(given, &Derivative::defined);
    const Masking masking = is_one_sided ? Masking::Lasting : std::max(given[0].masking, given[1].masking);
    tangents[i].masking = masking;
    for (const int side : {0, 1}) values[side].push_back(masked_or_filler(given[side], sides[side], masking).value);
    moved.push_back(i);
  }
  if (moved.empty()) return {};
  const Variable& condition = node.inputs()[0];
  const Variables chosen =
      branch.is_guard ? guard(condition, values[0]).node().outputs() : ifelse(condition, values[0], values[1]);
  for (std::size_t k = 0; k < moved.size(); ++k) tangents[moved[k]].value = chosen[k];
  return tangents;
}

Derivative ForwardSweep::add_state(const Variable& state) {
  const Variable& initial = state.node().inputs()[0];
  const Variable& step = state.node().inputs()[1];
  const Derivative given = tangent_of(initial);
  const Masking masking = likely_masked_.contains(state) || !given.defined() ? Masking::Lasting : given.masking;
  const Derivative first = masked_or_filler(given, initial, masking);
  const int index = free_indices_.at(step)++;
  const Derivative carrier = first.with_value(state_at(specify_shape(first.value, shape(initial)), step, index));
  carriers_[state] = carrier;
  return carrier;
}

std::vector<Derivative> ForwardSweep::push_forward(const Apply& node, const Loop& loop) const {
  LoopParts parts = parts_of(node);
  parts.options.recorded = 0;
  // A truncated gradient goes back through the last steps only, so the earlier steps take no part in the tangent
  // either.
  const auto counted = [&](const Derivative& tangent) {
    const std::optional<std::int64_t> limit = loop.options.truncate_gradient;
    return limit ? only_where(steps_taken(node) - parts.step <= *limit, tangent) : tangent;
  };

  std::vector<Derivative> tangents(node.output_count());
  // Pairs each result of the loop with the result of the copy that is its tangent.
  std::vector<std::pair<int, int>> positions;
  for (int i = 0; i < loop.state_count; ++i) {
    const auto found = carriers_.find(parts.states[i]);
    if (found == carriers_.end()) continue;
    const auto& [carrier, masking] = found->second;
    const Derivative next = tangent_of(parts.next[i]);
    tangents[i].masking = masking;
    positions.emplace_back(i, std::ssize(parts.states));
    parts.states.push_back(carrier);
    parts.next.push_back(
        as_next(masked_or_filler(next.defined() ? counted(next) : next, carrier, masking).value, carrier));
  }
  for (int i = 0; i < loop.stack_count; ++i) {
    const Derivative row = tangent_of(parts.collected[i]);
    if (!row.defined() || !flow_.active().contains(node.output(loop.stack(i)))) continue;
    const Derivative kept = counted(row);
    tangents[loop.stack(i)].masking = kept.masking;
    positions.emplace_back(loop.stack(i), std::ssize(parts.states) + std::ssize(parts.collected));
    parts.collected.push_back(kept.value);
  }

  // Use the loop's own origin, because the rewriter assumes that a loop with a gradient's origin keeps its steps.
  const Site site(node.origin());
  const VariableSet prints = prints_in(node);
  const auto copy = make_loop(prints.empty() ? parts : without_prints(parts, prints));
  for (const auto& [result, position] : positions) {
    // The copy has no prints, so the original loop must run too.
    tangents[result].value =
        after(copy->output(position), prints.empty() ? Variables() : Variables(node.output(result)));
  }
  return tangents;
}

}  // namespace kroton
