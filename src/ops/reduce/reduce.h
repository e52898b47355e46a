#pragma once

#include <kroton/graph.h>
#include <kroton/reductions.h>

#include <optional>
#include <vector>

namespace kroton {

/// If the node is a sum, its axes and whether it keeps them.
std::optional<ReduceOptions> as_sum(const Apply& node);
/// Whether the node is a reduction to the greatest or the least.
bool is_extreme(const Apply& node);

/// The maximum, which over an empty axis is the lowest value and no error.
Variable max_or_lowest(const Variable& x, const ReduceOptions& options);
/// The maximum of fewer than 2^31 elements, whose gradient goes to the first of ties.
Variable first_max(const Variable& x, const ReduceOptions& options);

}  // namespace kroton
