#pragma once

// Recognising reductions in a graph, and the forms of `max` that only Kroton itself builds.

#include <kroton/graph.h>
#include <kroton/reductions.h>

#include <optional>
#include <vector>

namespace kroton {

/// If the node is a sum, its axes and whether it keeps them.
std::optional<ReduceOptions> as_sum(const Apply& node);
/// Whether the node is a reduction to a maximum or a minimum.
bool is_extreme(const Apply& node);

/// The maximum. Over an empty axis it gives the dtype's lowest value, where `max` gives an error.
Variable max_or_lowest(const Variable& x, const ReduceOptions& options);
/// The maximum of fewer than 2^31 elements. If several tie, the first gets the whole gradient.
Variable first_max(const Variable& x, const ReduceOptions& options);

}  // namespace kroton
