#include "lower/analysis/lifetimes.h"

#include <algorithm>

namespace kroton {

Lifetimes::Lifetimes(StagedVariant& variant, std::size_t arrays)
    : variant_(variant), reads_(arrays), writes_(arrays), accesses_(arrays), changes_(arrays) {}

Lifetimes::Lifetimes(StagedVariant& variant) : Lifetimes(variant, variant.arrays.size()) {
  add_stages(variant.precompute);
  add_stages(variant.body);
  add_position();
  for (const StagedResult& result : variant.results) note({&result.array, 1}, false);
}

Lifetimes::Lifetimes(StagedVariant& variant, std::span<const codegen::Step> steps)
    : Lifetimes(variant, variant.lowered.program.buffers.size()) {
  std::vector<BufferId> for_undoing;
  bool is_undoing = false;
  for (const codegen::Step& step : steps) {
    add_position();
    note(buffers_of(step), false);
    if (const auto* branch = std::get_if<codegen::If>(&step); open_ < 0)
      is_undoing = branch != nullptr && branch->undoes;
    if (is_undoing) std::ranges::copy(buffers_of(step), std::back_inserter(for_undoing));
    if (const auto* branch = std::get_if<codegen::If>(&step)) open({Block::Kind::Conditional, branch->condition});
    if (std::holds_alternative<codegen::Repeat>(step)) open({Block::Kind::Repeated});
    if (std::holds_alternative<codegen::Fork>(step)) open({Block::Kind::Concurrent});
    if (std::holds_alternative<codegen::End>(step)) close();
  }
  note(for_undoing, false);
  add_position();
}

void Lifetimes::add_stages(StageList& stages) {
  for (Stage& stage : stages) {
    const int first = add_position(&stage);
    const std::vector<StageList*> children = stage.children();
    if (!children.empty()) {
      if (const auto* branch = stage.as<IfBlock>()) {
        open({Block::Kind::Conditional, branch->condition});
      } else {
        open({stage.as<LoopBlock>() != nullptr ? Block::Kind::Repeated : Block::Kind::Concurrent});
      }
      for (StageList* child : children) add_stages(*child);
      add_position();
      close();
    }
    note(stage.reads(), false);
    note(stage.writes(), true);
    spans_[&stage] = {first, after_all()};
  }
}

int Lifetimes::add_position(Stage* stage) {
  around_.push_back(open_);
  stages_.push_back(stage);
  return after_all();
}

void Lifetimes::note(std::span<const BufferId> arrays, bool is_write) {
  const int position = after_all();
  const auto extend = [&](Span& span) { span = {span.first < 0 ? position : span.first, position}; };
  for (const BufferId array : arrays) {
    std::vector<int>& positions = is_write ? writes_[array] : reads_[array];
    if (positions.empty() || positions.back() != position) positions.push_back(position);
    const BufferId root = variant_.root_of(array);
    extend(accesses_[root]);
    if (is_write) extend(changes_[root]);
  }
}

void Lifetimes::open(Block block) {
  block.span.first = after_all();
  block.parent = open_;
  open_ = static_cast<int>(blocks_.size());
  blocks_.push_back(block);
}

void Lifetimes::close() {
  blocks_[open_].span.last = after_all();
  open_ = blocks_[open_].parent;
}

Lifetimes::Span Lifetimes::live_range(BufferId root) const {
  if (accesses_[root].first < 0) return {};
  const int first = concurrent_span(accesses_[root].first).first;
  const int last = concurrent_span(accesses_[root].last).last;
  return {repeated_span(first, last).first, repeated_span(last, first).last};
}

Lifetimes::Span Lifetimes::repeated_span(int position, int other) const {
  Span kept{position, position};
  for (int block = around_[position]; block >= 0; block = blocks_[block].parent) {
    const Span span = blocks_[block].span;
    if (span.first < other && other <= span.last) break;
    if (blocks_[block].kind == Block::Kind::Repeated) kept = span;
  }
  return kept;
}

Lifetimes::Span Lifetimes::concurrent_span(int position) const {
  Span span{position, position};
  for (int block = around_[position]; block >= 0; block = blocks_[block].parent) {
    if (blocks_[block].kind == Block::Kind::Concurrent) span = blocks_[block].span;
  }
  return span;
}

bool Lifetimes::always_precedes(int position, int later) const {
  return around_[position] < 0 || later <= blocks_[around_[position]].span.last;
}

bool Lifetimes::excludes(int position, int other) const {
  // Two blocks on the same condition are equally deep, so only blocks at equal depths need comparing.
  const auto conditions_around = [&](int item) {
    std::vector<Scalar> conditions;
    for (int block = around_[item]; block >= 0; block = blocks_[block].parent)
      conditions.push_back(blocks_[block].condition);
    return conditions;
  };
  const std::vector<Scalar> ours = conditions_around(position), theirs = conditions_around(other);
  for (auto a = ours.rbegin(), b = theirs.rbegin(); a != ours.rend() && b != theirs.rend(); ++a, ++b) {
    if (a->defined() && b->defined() && !a->is(*b)) return a->is(~*b) || b->is(~*a);
  }
  return false;
}

int Lifetimes::loop_depth(int position) const {
  int loops = 0;
  for (int block = around_[position]; block >= 0; block = blocks_[block].parent)
    loops += blocks_[block].kind == Block::Kind::Repeated ? 1 : 0;
  return loops;
}

}  // namespace kroton
