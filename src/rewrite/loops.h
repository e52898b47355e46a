#pragma once

#include <kroton/variable.h>

#include <span>
#include <string_view>
#include <vector>

#include "rewrite/rewrite_control.h"

namespace kroton {

inline constexpr std::string_view loop_merging = "merging loops";
inline constexpr std::string_view row_precomputation = "precomputing rows";

/// Makes one loop of a user's and the copies of it that record values for a gradient or carry tangents.
/// Equal nodes must be merged.
std::vector<Variable> merge_loops(std::span<const Variable> results, const RewriteControl& control);

/// Computes for all steps at once what a loop's sequences alone decide, where that is faster: products with the
/// rows, and functions of scalars. A loop that keeps nothing of its steps is left to run in constant memory.
std::vector<Variable> precompute_rows(std::span<const Variable> results, const RewriteControl& control);

}  // namespace kroton
