#pragma once

// Describes paths into nested branches, and builds the condition that a call takes one of several paths.

#include <kroton/graph.h>

#include <vector>

namespace kroton {

/// One side of a branch: the side on which `condition` equals `holds`.
struct BranchSide {
  Variable condition;
  bool holds;
};

/// The sides that must all be taken to reach some block, outermost first.
using BranchPath = std::vector<BranchSide>;

/// A bool that says whether any of the paths is taken. The paths must start in the same region, and must not be empty.
/// A condition is evaluated only if its path has been followed that far.
Variable is_any_taken(const std::vector<BranchPath>& paths);

}  // namespace kroton
