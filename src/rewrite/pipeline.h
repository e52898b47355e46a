#pragma once

// The passes over a function's graph, in order. Fusion and the memory plan follow for each variant, in lower/.

#include <kroton/variable.h>

#include <span>
#include <vector>

namespace kroton {

/// What every mode does. The result is the function's meaning, which the reference evaluator computes.
std::vector<Variable> stabilize(std::span<const Variable> results);

/// What FastRun does next.
std::vector<Variable> optimize(std::span<const Variable> results);

}  // namespace kroton
