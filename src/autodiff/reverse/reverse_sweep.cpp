#include "autodiff/reverse/reverse_sweep.h"

#include <kroton/scan.h>
#include <kroton/shaping.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "ops/control/branch.h"
#include "ops/control/loop.h"
#include "ops/core/unique_op.h"
#include "ops/index/subtensor.h"
#include "ops/reduce/reduce.h"
#include "rewrite/gradient_marks.h"

namespace kroton {
namespace {

/// Whether the op passes nothing back to some of its first input's elements.
bool drops_elements(const Apply& node) {
  return is_gather(node) || is_extreme(node) || is_op(node, "relu") || is_op(node, "clip");
}

}  // namespace

ReverseSweep::ReverseSweep(std::vector<Variable> roots, StableForms& forms, const Variables& wrt,
                           const Variables& constants, Gradients kind)
    : forms_(forms),
      order_(std::move(roots), forms.detour()),
      wrt_(wrt),
      constants_(constants.begin(), constants.end()),
      kind_(kind),
      leads_to_wrt_(order_.variable_count()),
      meets_slope_(order_.variable_count() + wrt.size(), kind == Gradients::Intermediate),
      feeds_mask_(order_.variable_count()),
      masks_what_is_dropped_(order_.variable_count()),
      is_known_(meets_slope_.size()),
      cotangents_(is_known_.size()) {
  for (int i = 0; i < std::ssize(wrt); ++i) wrt_positions_.emplace(wrt[i], i);
  find_paths(0);
  if (find_mask_feeders()) find_paths(0);
}

bool ReverseSweep::find_mask_feeders() {
  bool has_any = false;
  for (int number = order_.variable_count() - 1; number >= 0; --number) {
    const Entry& entry = order_.entry_of(number);
    if (!leads_to_wrt_[number] || !(feeds_mask_[number] || masks(entry))) continue;
    for (const int input : entry.inputs) {
      const bool feeds_mask = leads_to_wrt_[input] && meets_slope_[input];
      feeds_mask_[input] = feeds_mask;
      has_any = has_any || feeds_mask;
    }
  }
  return has_any;
}

bool ReverseSweep::masks(const Entry& entry) const {
  return !entry.inputs.empty() && forms_.find(entry.node->output()) == nullptr &&
         primitive_of(*entry.node).masking() == Masking::Lasting;
}

bool ReverseSweep::mark(int number, bool source_leads) {
  if (leads_to_wrt_[number]) return false;
  const Variable own = order_.variable(number);
  const bool passes_on = source_leads && is_float(own.dtype()) && !constants_.contains(own);
  leads_to_wrt_[number] = passes_on || wrt_positions_.contains(own);
  return leads_to_wrt_[number];
}

void ReverseSweep::find_paths(int block) {
  const auto leads = [&](int number) -> bool { return leads_to_wrt_[number]; };
  for (const Entry& entry : order_.entries(block)) {
    if (const Loop* loop = as_loop(*entry.node)) {
      find_paths_in_loop(entry, *loop);
      find_mask_needs(entry);
      continue;
    }
    for (const int inner : entry.blocks) find_paths(inner);
    find_mask_needs(entry);
    const Branch* branch = as_branch(*entry.node);
    for (int i = 0; i < entry.node->output_count(); ++i) {
      const auto side_leads = [&](int side) { return leads(entry.inputs[branch->input_for(side, i)]); };
      mark(entry.first_result + i,
           branch != nullptr ? side_leads(0) || side_leads(1) : std::ranges::any_of(entry.inputs, leads));
    }
  }
}

void ReverseSweep::find_paths_in_loop(const Entry& entry, const Loop& loop) {
  const auto leads = [&](int input) -> bool { return leads_to_wrt_[entry.inputs[input]]; };
  find_paths(entry.blocks[0]);
  // A state leads to `wrt` if its next value does, so repeat until no new state is found.
  for (bool changed = true; changed;) {
    changed = false;
    find_paths(entry.blocks[1]);
    for (int i = 0; i < loop.state_count; ++i) changed |= mark(entry.inputs[loop.state(i)], leads(loop.next(i)));
  }
  for (int i = 0; i < loop.state_count; ++i) mark(entry.first_result + i, leads(loop.state(i)));
  for (int i = 0; i < loop.stack_count; ++i) mark(entry.first_result + loop.stack(i), leads(loop.collected(i)));
}

void ReverseSweep::find_mask_needs(const Entry& entry) {
  if (entry.inputs.empty()) return;
  const Primitive* op = forms_.find(entry.node->output()) == nullptr ? &primitive_of(*entry.node) : nullptr;
  bool meets_slope = kind_ == Gradients::Intermediate || is_state(*entry.node);
  bool masks_what_is_dropped = false;
  for (int i = 0; i < std::ssize(entry.inputs); ++i) {
    const int input = entry.inputs[i];
    if (!leads_to_wrt_[input]) continue;
    meets_slope = meets_slope || meets_slope_[input] || (op != nullptr && op->linearity(i) != Linearity::Term);
    masks_what_is_dropped = masks_what_is_dropped || (op != nullptr && op->has_separate_parts()) ||
                            (!masks(entry) && (masks_what_is_dropped_[input] || feeds_mask_[input]));
  }
  std::fill_n(meets_slope_.begin() + entry.first_result, entry.node->output_count(), meets_slope);
  std::fill_n(masks_what_is_dropped_.begin() + entry.first_result, entry.node->output_count(), masks_what_is_dropped);
}

void ReverseSweep::seed(std::size_t root, const Derivative& cotangent, bool known) {
  const int number = order_.result_numbers()[root];
  add(number, cotangent);
  if (known) cotangents_[number] = {{cotangent}};
  is_known_[number] = known;
}

std::vector<Derivative> ReverseSweep::run() {
  sweep(0);
  std::vector<Derivative> gradients;
  for (const Variable& one : wrt_)
    gradients.push_back(cotangents_[order_.variable_count() + wrt_positions_.at(one)].total());
  return gradients;
}

Variable ReverseSweep::variable(int number) const {
  return number < order_.variable_count() ? order_.variable(number) : wrt_[number - order_.variable_count()];
}

void ReverseSweep::add(int number, const Derivative& term) {
  const bool is_asked_for = number >= order_.variable_count();
  if (!term.defined() || is_known_[number] || !(is_asked_for || leads_to_wrt_[number])) return;
  const int depth = is_asked_for ? 1 : order_.entry_of(number).depth;
  Cotangent& cotangent = depth == depth_ ? cotangents_[number] : exports_[number];
  cotangent.terms.push_back(meets_slope_[number] ? term : unmasked(term));
}

Derivative ReverseSweep::take(int number) {
  const Derivative cotangent = std::exchange(cotangents_[number], {}).total();
  if (!cotangent.defined()) return {};
  const Variable own = order_.variable(number);
  if (const auto asked = wrt_positions_.find(own); asked != wrt_positions_.end())
    add(order_.variable_count() + asked->second, cotangent);
  return constants_.contains(own) ? Derivative() : cotangent;
}

ReverseSweep::Exports ReverseSweep::within_region(const std::function<void()>& work) {
  Exports outer = std::exchange(exports_, {});
  ++depth_;
  work();
  --depth_;
  return std::exchange(exports_, std::move(outer));
}

void ReverseSweep::add_either(const Variable& condition, const std::array<Exports, 2>& sides) {
  std::map<int, Masking> maskings;
  for (const int side : {0, 1}) {
    for (const auto& [number, cotangent] : sides[side]) {
      // A variable takes no part on a side that passes nothing back to it.
      const bool is_one_sided = meets_slope_[number] && !sides[1 - side].contains(number);
      maskings[number] = std::max(maskings[number], is_one_sided ? Masking::Lasting : cotangent.masking());
    }
  }
  std::array<Variables, 2> values;
  for (const auto& [number, masking] : maskings) {
    for (const int side : {0, 1}) {
      const auto found = sides[side].find(number);
      values[side].push_back(
          (found != sides[side].end() ? found->second.total(masking) : filler_like(variable(number), masking)).value);
    }
  }
  const std::vector<Variable> chosen = ifelse(condition, values[0], values[1]);
  for (auto next = chosen.begin(); const auto& [number, masking] : maskings) {
    const Variable value = *next++;
    // Extents that are data-dependent inside a side need not be so for the variable itself, so restore its shape.
    add(number, {number < order_.variable_count() ? specify_shape(value, shape(variable(number))) : value, masking});
  }
}

void ReverseSweep::sweep(int block) {
  for (const Entry& entry : std::views::reverse(order_.entries(block))) {
    const Apply& node = *entry.node;
    // The loop's pullback takes the cotangents of its own states and rows. A derivative that is taken inside the body
    // has not entered the loop, and treats them like any other node.
    if ((is_state(node) || is_row(node)) && std::ranges::count(entered_loops_, &node.inputs()[1].node().op()) != 0)
      continue;
    const Site site(Origin{node.origin().where, node.origin().operation, true});
    std::vector<Derivative> cotangents;
    for (int i = 0; i < node.output_count(); ++i) cotangents.push_back(take(entry.first_result + i));
    if (const Loop* loop = as_loop(node)) {
      pull_back(entry, *loop, cotangents);
    } else if (const Branch* branch = as_branch(node)) {
      pull_back(entry, *branch, cotangents);
    } else if (std::ranges::any_of(cotangents, &Derivative::defined)) {
      pull_back(entry, std::move(cotangents));
    }
  }
}

void ReverseSweep::pull_back(const Entry& entry, std::vector<Derivative> cotangents) {
  std::vector<bool> wanted;
  for (const int input : entry.inputs) wanted.push_back(leads_to_wrt_[input]);
  if (std::ranges::count(wanted, true) == 0) return;
  const Variable result = entry.node->output();
  const bool may_need_mask = meets_slope_[entry.first_result];
  if (const StableForms::Form* form = forms_.find(result)) {
    const Derivative cotangent = masked(cotangents[0], form->masks && may_need_mask ? Masking::Brief : Masking::None);
    add(entry.inputs[0], cotangent.with_value(mark_skipped(cotangent.value, form->skipped)));
    return;
  }
  if (masks_what_is_dropped_[entry.first_result] && may_need_mask && drops_elements(*entry.node) &&
      !forms_.is_part_of_form(result))
    cotangents[0] = masked(cotangents[0], Masking::Lasting);

  const Primitive& op = primitive_of(*entry.node);
  const bool mask_ends =
      op.masking() == Masking::None && std::ranges::max(cotangents, {}, &Derivative::masking).masking == Masking::Brief;
  std::vector<bool> keeps_mask;
  for (const int input : entry.inputs)
    keeps_mask.push_back(meets_slope_[input] && (!mask_ends || forms_.is_part_of_form(variable(input))));
  const std::vector<Derivative> gradients = op.pull_back({*entry.node, cotangents, wanted, keeps_mask});
  for (std::size_t i = 0; i < gradients.size(); ++i)
    add(entry.inputs[i], keeps_mask[i] ? gradients[i] : unmasked(gradients[i]));
}

void ReverseSweep::pull_back(const Entry& entry, const Branch& branch, const std::vector<Derivative>& cotangents) {
  std::array<Exports, 2> sides;
  for (const int side : {0, 1}) {
    sides[side] = within_region([&] {
      for (int i = 0; i < branch.result_count; ++i) {
        if (!cotangents[i].defined()) continue;
        const int number = entry.inputs[branch.input_for(side, i)];
        add(number, cotangents[i].with_value(specify_shape(cotangents[i].value, shape(variable(number)))));
      }
      sweep(entry.blocks[side]);
    });
  }
  add_either(entry.node->inputs()[0], sides);
}

}  // namespace kroton
