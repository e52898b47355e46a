#pragma once

// Decides which calls of subgraphs are compiled as calls, and inlines the others.

#include <kroton/variable.h>

#include <functional>
#include <span>

namespace kroton {

/// Merges siblings, drops the results that nothing uses, and inlines each subgraph unless calling it saves much
/// compilation or memory.
std::vector<Variable> prepare_calls(std::span<const Variable> results);
/// Inlines every call.
std::vector<Variable> inline_calls(std::span<const Variable> results);

using GraphRewrite = std::function<std::vector<Variable>(std::span<const Variable>)>;
/// Rewrites each subgraph that the results call, and then the results' own graph.
std::vector<Variable> rewrite_with_subgraphs(std::span<const Variable> results, const GraphRewrite& rewrite);

}  // namespace kroton
