#pragma once

// The passes over a function's graph, in order. Fusion and the memory plan follow for each variant, in lower/.

#include <kroton/rewrite.h>

#include <span>
#include <string>
#include <vector>

#include "rewrite/rewrite_control.h"

namespace kroton {

/// A user's rules go first, so that they see the graph as it was written.
std::vector<Variable> apply_users_rules(std::span<const Variable> results, std::span<const RewriteRule> rules,
                                        const RewriteControl& control);

/// What every mode does. The result is the function's meaning, which the reference evaluator computes.
std::vector<Variable> stabilize(std::span<const Variable> results, const RewriteControl& control);

/// What FastRun does next.
std::vector<Variable> optimize(std::span<const Variable> results, const RewriteControl& control);

/// All that these passes ask the control about.
std::vector<std::string> graph_rewrite_names();

}  // namespace kroton
