#pragma once

// Reductions in which only one term counts, such as a product with a Jacobian's basis vectors.

#include <optional>

#include "lower/ir/stages.h"

namespace kroton {

/// Returns the reduction as a map, if `term` is a constant that changes no total at every position but one.
std::optional<Kernel> as_single_term(const Kernel& reduction, Scalar term);

}  // namespace kroton
