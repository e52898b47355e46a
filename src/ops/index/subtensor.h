#pragma once

// Building gathers from a pattern, and recognising gathers and scatters in a graph.

#include <kroton/indexing.h>

#include <optional>

#include "ops/index/index_selection.h"

namespace kroton {

/// The part of `x` that a pattern and its operands pick out.
Variable gather(const Variable& x, const IndexPattern& pattern, std::span<const Variable> operands);

/// Indexes one axis of `x`, which counts from the front.
Variable index_along(const Variable& x, int axis, const Index& item);

bool is_gather(const Apply& node);
bool is_scatter(const Apply& node);
/// The node must be one of the two.
const IndexPattern& index_pattern_of(const Apply& node);

/// The rows from `first` up to but not including `stop`. If `first` is negative, both count from the end, and a `stop`
/// of 0 means the end.
struct RowRange {
  std::int64_t first;
  std::int64_t stop;
};

/// If the node is a gather whose rows of the source are given by constants, a range that contains all those rows.
std::optional<RowRange> rows_picked(const Apply& node);

/// Whether the node gathers with an index whose first item is a slice with a bound.
bool slices_off_rows(const Apply& node);

/// Whether the node gathers with an index whose first item is positions, and not a slice.
bool picks_rows_by_position(const Apply& node);

}  // namespace kroton
