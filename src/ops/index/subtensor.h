#pragma once

#include <kroton/indexing.h>

#include <optional>

#include "ops/index/index_selection.h"

namespace kroton {

/// The part of `x` that a pattern and its operands pick out.
Variable gather(const Variable& x, const IndexPattern& pattern, std::span<const Variable> operands);

bool is_gather(const Apply& node);
bool is_scatter(const Apply& node);

/// Rows `first` up to `stop`. If `first` is negative both count from the end, where a `stop` of 0 is.
struct RowRange {
  std::int64_t first;
  std::int64_t stop;
};

/// If the node picks from rows of its first input that constants name, a range that holds them all.
std::optional<RowRange> rows_picked(const Apply& node);

/// Whether the node gathers with an index whose first item is a slice with a bound.
bool slices_off_rows(const Apply& node);

/// Whether the node gathers with an index whose first item is positions, and not a slice.
bool picks_rows_by_position(const Apply& node);

}  // namespace kroton
