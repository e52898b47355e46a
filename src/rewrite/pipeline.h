#pragma once

// The passes over a function's graph, in order. Fusion and memory planning come later, once for each variant, in
// src/lower.

#include <kroton/rewrite.h>

#include <span>
#include <string>
#include <vector>

#include "rewrite/rewrite_control.h"

namespace kroton {

/// A user's rules go first, so that they see the graph as it was written.
std::vector<Variable> apply_users_rules(std::span<const Variable> results, std::span<const RewriteRule> rules,
                                        const RewriteControl& control);

/// Every mode runs this pass. Its result defines the function's meaning, and is what the reference evaluator computes.
std::vector<Variable> stabilize(std::span<const Variable> results, const RewriteControl& control);

/// FastRun runs this pass after `stabilize`.
std::vector<Variable> optimize(std::span<const Variable> results, const RewriteControl& control);

/// The names of all rewrites in these passes, as a `RewriteControl` knows them.
std::vector<std::string> graph_rewrite_names();

}  // namespace kroton
