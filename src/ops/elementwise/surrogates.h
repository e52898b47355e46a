#pragma once

// A composed op can take its value from one formula and its derivatives from another, where no single formula is
// accurate for both. `straight_through` is the public form of this.

#include <kroton/reductions.h>

namespace kroton {

/// `value`, which reduces `x` as the options say, with `slopes` for its derivative in each element of `x`. Derivatives
/// of a higher order are those of `slopes`.
Variable reduction_with_slopes(const Variable& value, const Variable& x, const Variable& slopes,
                               const ReduceOptions& options);

}  // namespace kroton
