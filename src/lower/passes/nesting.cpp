#include "lower/passes/nesting.h"

#include "codegen/ir/arithmetic.h"

namespace kroton {

void Nesting::open(codegen::Scalar condition) {
  const int position = static_cast<int>(around_.size()) - 1;
  blocks_.push_back({{position, position}, condition, open_});
  open_ = static_cast<int>(blocks_.size()) - 1;
}

void Nesting::close() {
  blocks_[open_].span.last = static_cast<int>(around_.size()) - 1;
  open_ = blocks_[open_].parent;
}

Nesting::Span Nesting::kept_for(int position, int other) const {
  Span kept{position, position};
  for (int block = around_[position]; block >= 0; block = blocks_[block].parent) {
    const Span span = blocks_[block].span;
    if (span.first < other && other <= span.last) break;
    if (blocks_[block].is_loop()) kept = span;
  }
  return kept;
}

bool Nesting::always_precedes(int position, int later) const {
  return around_[position] < 0 || later <= blocks_[around_[position]].span.last;
}

bool Nesting::excludes(int position, int other) const {
  // Blocks of one region are equally deep, so only those at equal depths need comparing.
  const auto conditions_around = [&](int item) {
    std::vector<codegen::Scalar> conditions;
    for (int block = around_[item]; block >= 0; block = blocks_[block].parent)
      conditions.push_back(blocks_[block].condition);
    return conditions;
  };
  const std::vector<codegen::Scalar> ours = conditions_around(position), theirs = conditions_around(other);
  for (auto a = ours.rbegin(), b = theirs.rbegin(); a != ours.rend() && b != theirs.rend(); ++a, ++b) {
    if (a->defined() && b->defined() && !a->is(*b)) return a->is(~*b) || b->is(~*a);
  }
  return false;
}

int Nesting::loops_around(int position) const {
  int loops = 0;
  for (int block = around_[position]; block >= 0; block = blocks_[block].parent)
    loops += blocks_[block].is_loop() ? 1 : 0;
  return loops;
}

}  // namespace kroton
