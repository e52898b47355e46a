#include "lower/build/needed_rows.h"

#include <algorithm>

#include "ops/control/loop.h"
#include "ops/index/subtensor.h"

namespace kroton {
namespace {

void widen(RowWindow& window, RowRange rows) {
  if (rows.first < 0) {
    window.last = std::max(window.last, -rows.first);
    return;
  }
  const std::int64_t stop = window.length > 0 ? std::max(window.first + window.length, rows.stop) : rows.stop;
  window.first = window.length > 0 ? std::min(window.first, rows.first) : rows.first;
  window.length = stop - window.first;
}

}  // namespace

Scalar RowWindow::slot_of(Scalar row, Scalar count) const {
  const Scalar is_in_run = (first <= row) & (row < first + length);
  const Scalar in_turn = last == 1 ? row.like(length) : length + row % last;
  return select(count <= size(), row, length > 0 ? select(is_in_run, row - first, in_turn) : in_turn);
}

NeededRows::NeededRows(const NodeOrder& order) {
  if (order.block_count() == 1) return;
  const auto note = [&](int number, std::optional<RowRange> rows) {
    if (as_loop(*order.entry_of(number).node) == nullptr) return;
    std::optional<RowWindow>& window = windows_.try_emplace(number, RowWindow()).first->second;
    if (!rows) window.reset();
    if (window) widen(*window, *rows);
  };
  for (const int result : order.result_numbers()) note(result, std::nullopt);
  for (int block = 0; block < order.block_count(); ++block) {
    for (const NodeOrder::Entry& entry : order.entries(block)) {
      const bool reads_values = entry.needs_value || !entry.blocks.empty();
      for (int i = 0; i < std::ssize(entry.inputs) && reads_values; ++i) {
        if (primitive_of(*entry.node).use_of(i) != Use::Shape)
          note(entry.inputs[i], i == 0 ? rows_picked(*entry.node) : std::nullopt);
      }
    }
  }
}

std::optional<RowWindow> NeededRows::of(int number) const {
  const auto found = windows_.find(number);
  return found != windows_.end() ? found->second : std::nullopt;
}

}  // namespace kroton
