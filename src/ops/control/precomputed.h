#pragma once

#include <kroton/variable.h>

namespace kroton {

/// `value`, which a variant takes from `all_steps` unless that would need far more memory than the sequence that `row`
/// is from. It can then leave out whichever it does not use, so neither may be able to fail on values.
Variable precomputed(const Variable& value, const Variable& all_steps, const Variable& step, const Variable& row);

}  // namespace kroton
