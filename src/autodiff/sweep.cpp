#include "autodiff/sweep.h"

#include <kroton/scan.h>
#include <kroton/shaping.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "ops/branch.h"
#include "ops/loop.h"
#include "rewrite/gradient_marks.h"

namespace kroton {

ReverseSweep::ReverseSweep(std::vector<Variable> roots, StableForms& forms, const Variables& wrt,
                           const Variables& constants, Seeds seeds)
    : forms_(forms),
      order_(std::move(roots), forms.detour()),
      wrt_(wrt),
      constants_(constants.begin(), constants.end()),
      seeds_(seeds),
      leads_to_wrt_(order_.variable_count()),
      is_known_(order_.variable_count() + wrt.size()),
      cotangents_(is_known_.size()) {
  for (int i = 0; i < std::ssize(wrt); ++i) wrt_positions_.emplace(wrt[i], i);
  find_paths(0);
}

bool ReverseSweep::mark(int number, bool source_leads) {
  if (leads_to_wrt_[number]) return false;
  const Variable own = order_.variable(number);
  const bool passes_on = source_leads && is_float(own.dtype()) && !constants_.contains(own);
  return leads_to_wrt_[number] = passes_on || wrt_positions_.contains(own);
}

void ReverseSweep::find_paths(int block) {
  const auto leads = [&](int number) -> bool { return leads_to_wrt_[number]; };
  for (const Entry& entry : order_.entries(block)) {
    if (const Loop* loop = as_loop(*entry.node)) {
      find_paths_in_loop(entry, *loop);
      continue;
    }
    for (const int inner : entry.blocks) find_paths(inner);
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
  for (bool has_news = true; std::exchange(has_news, false);) {
    find_paths(entry.blocks[1]);
    for (int i = 0; i < loop.state_count; ++i) has_news |= mark(entry.inputs[loop.state(i)], leads(loop.next(i)));
  }
  for (int i = 0; i < loop.state_count; ++i) mark(entry.first_result + i, leads(loop.state(i)));
  for (int i = 0; i < loop.stack_count; ++i) mark(entry.first_result + loop.stack(i), leads(loop.collected(i)));
}

void ReverseSweep::seed(std::size_t root, const Variable& cotangent, bool known) {
  const int number = order_.result_numbers()[root];
  add(number, {{cotangent}});
  if (known) cotangents_[number] = {{cotangent}};
  is_known_[number] = known;
}

std::vector<Variable> ReverseSweep::run() {
  sweep(0);
  std::vector<Variable> gradients;
  for (const Variable& one : wrt_)
    gradients.push_back(cotangents_[order_.variable_count() + wrt_positions_.at(one)].total());
  return gradients;
}

Variable ReverseSweep::variable(int number) const {
  return number < order_.variable_count() ? order_.variable(number) : wrt_[number - order_.variable_count()];
}

void ReverseSweep::add(int number, const Cotangent& cotangent) {
  const bool is_asked_for = number >= order_.variable_count();
  if (cotangent.is_zero() || is_known_[number] || !(is_asked_for || leads_to_wrt_[number])) return;
  const int depth = is_asked_for ? 1 : order_.entry_of(number).depth;
  (depth == depth_ ? cotangents_[number] : exports_[number]).add(cotangent);
}

Cotangent ReverseSweep::take(int number) {
  Cotangent cotangent = std::exchange(cotangents_[number], {});
  if (cotangent.is_zero()) return cotangent;
  cotangent.terms = {cotangent.total()};
  const Variable own = order_.variable(number);
  if (const auto asked = wrt_positions_.find(own); asked != wrt_positions_.end())
    add(order_.variable_count() + asked->second, cotangent);
  return constants_.contains(own) ? Cotangent() : cotangent;
}

ReverseSweep::Exports ReverseSweep::within_region(const std::function<void()>& work) {
  Exports outer = std::exchange(exports_, {});
  ++depth_;
  work();
  --depth_;
  return std::exchange(exports_, std::move(outer));
}

void ReverseSweep::add_either(const Variable& condition, const std::array<Exports, 2>& sides, bool masks) {
  std::map<int, bool> masked;
  for (const int side : {0, 1}) {
    // The zeros of a side that passes nothing back must stay zeros, as those of `where` do.
    for (const auto& [number, cotangent] : sides[side])
      masked[number] |= cotangent.masked || (masks && !sides[1 - side].contains(number));
  }
  std::array<Variables, 2> values;
  for (const int number : std::views::keys(masked)) {
    for (const int side : {0, 1}) {
      const auto found = sides[side].find(number);
      values[side].push_back(found != sides[side].end() ? found->second.total() : zeros_like(variable(number)));
    }
  }
  const std::vector<Variable> chosen = ifelse(condition, values[0], values[1]);
  for (auto next = chosen.begin(); const auto& [number, is_masked] : masked) {
    const Variable value = *next++;
    // Values may decide the extents within a side, and yet not the variable's own.
    add(number,
        {{number < order_.variable_count() ? specify_shape(value, shape(variable(number))) : value}, is_masked});
  }
}

void ReverseSweep::sweep(int block) {
  for (const Entry& entry : std::views::reverse(order_.entries(block))) {
    const Apply& node = *entry.node;
    // Their loop reads what reaches these, unless the derivative is taken within its body.
    if ((is_state(node) || is_row(node)) && std::ranges::count(entered_loops_, &node.inputs()[1].node().op()) != 0)
      continue;
    const Site site(Origin{node.origin().where, node.origin().operation, true});
    std::vector<Cotangent> cotangents;
    for (int i = 0; i < node.output_count(); ++i) cotangents.push_back(take(entry.first_result + i));
    if (const Loop* loop = as_loop(node)) {
      pull_back(entry, *loop, cotangents);
    } else if (const Branch* branch = as_branch(node)) {
      pull_back(entry, *branch, cotangents);
    } else if (!std::ranges::all_of(cotangents, &Cotangent::is_zero)) {
      pull_back(entry, cotangents);
    }
  }
}

void ReverseSweep::pull_back(const Entry& entry, const std::vector<Cotangent>& cotangents) {
  std::vector<bool> wanted;
  for (const int input : entry.inputs) wanted.push_back(leads_to_wrt_[input]);
  if (std::ranges::count(wanted, true) == 0) return;
  const bool masked = std::ranges::any_of(cotangents, &Cotangent::masked);
  if (const StableForms::Form* form = forms_.find(entry.node->output())) {
    add(entry.inputs[0], {{mark_skipped(cotangents[0].total(), form->skipped)}, masked || form->masks});
    return;
  }

  std::vector<Variable> totals;
  for (const Cotangent& cotangent : cotangents) totals.push_back(cotangent.total());
  const Primitive& op = primitive_of(*entry.node);
  const std::vector<Variable> gradients =
      op.pull_back({*entry.node, totals, masked, wanted, seeds_ == Seeds::StandIns});
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    if (gradients[i].defined()) add(entry.inputs[i], {{gradients[i]}, masked || op.masks_cotangents()});
  }
}

void ReverseSweep::pull_back(const Entry& entry, const Branch& branch, const std::vector<Cotangent>& cotangents) {
  std::array<Exports, 2> sides;
  for (const int side : {0, 1}) {
    sides[side] = within_region([&] {
      for (int i = 0; i < branch.result_count; ++i) {
        if (cotangents[i].is_zero()) continue;
        const int number = entry.inputs[branch.input_for(side, i)];
        add(number, {{specify_shape(cotangents[i].total(), shape(variable(number)))}, cotangents[i].masked});
      }
      sweep(entry.blocks[side]);
    });
  }
  add_either(entry.node->inputs()[0], sides, true);
}

}  // namespace kroton
