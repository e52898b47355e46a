#pragma once

// The two rewrites that work on whole loops: merging the copies of a loop, and moving work out of a loop's body.

#include <kroton/variable.h>

#include <span>
#include <string_view>
#include <vector>

#include "rewrite/rewrite_control.h"

namespace kroton {

inline constexpr std::string_view loop_merging = "merging loops";
inline constexpr std::string_view row_precomputation = "precomputing rows";

/// Merges a user's loop with its copies that record values for a gradient or carry tangents. Equal nodes in the graph
/// must already have been merged.
std::vector<Variable> merge_loops(std::span<const Variable> results, const RewriteControl& control);

/// Computes for all steps at once the values that depend only on a loop's sequences, where that is faster. That applies
/// to products with the rows, and to functions of scalars. A loop that stacks nothing is left alone, so that it still
/// runs in constant memory.
std::vector<Variable> precompute_rows(std::span<const Variable> results, const RewriteControl& control);

}  // namespace kroton
