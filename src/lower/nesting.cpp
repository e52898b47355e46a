#include "lower/nesting.h"

namespace kroton {

void Nesting::add(bool opens, bool is_loop, bool ends) {
  const auto position = static_cast<int>(around_.size());
  around_.push_back(open_);
  if (opens) {
    blocks_.push_back({{position, position}, is_loop, open_});
    open_ = static_cast<int>(blocks_.size()) - 1;
  } else if (ends) {
    blocks_[open_].span.last = position;
    open_ = blocks_[open_].parent;
  }
}

Nesting::Span Nesting::kept_for(int position, int other) const {
  Span kept{position, position};
  for (int block = around_[position]; block >= 0; block = blocks_[block].parent) {
    const Span span = blocks_[block].span;
    if (span.first < other && other <= span.last) break;
    if (blocks_[block].is_loop) kept = span;
  }
  return kept;
}

bool Nesting::always_precedes(int position, int later) const {
  return around_[position] < 0 || later <= blocks_[around_[position]].span.last;
}

}  // namespace kroton
