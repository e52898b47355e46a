#pragma once

#include <kroton/indexing.h>

#include "ops/selection.h"

namespace kroton {

/// The part of `x` that a pattern and its operands pick out.
Variable gather(const Variable& x, const IndexPattern& pattern, std::span<const Variable> operands);

/// `total + term`, for two tensors of one type and shape. A term that scatters into zeros scatters into the total
/// instead, so that the gradient of n single elements costs n writes and not n whole tensors.
Variable add_gradients(const Variable& total, const Variable& term);

}  // namespace kroton
