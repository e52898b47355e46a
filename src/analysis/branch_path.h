#pragma once

// The ways into nested branches, and whether a call takes one of them.

#include <kroton/graph.h>

#include <vector>

namespace kroton {

/// A side of a branch.
struct BranchSide {
  Variable condition;
  bool holds;
};

/// The sides that must all be taken to get somewhere, outermost first.
using BranchPath = std::vector<BranchSide>;

/// A bool that says whether any of the paths is taken. They begin in one place, and none is empty. No condition is
/// evaluated unless its path has been followed that far.
Variable is_any_taken(const std::vector<BranchPath>& paths);

}  // namespace kroton
