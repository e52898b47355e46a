#pragma once

// An op that lets each variant choose between computing a value inside a loop and reading it from a table that was
// computed for all steps at once. `precompute_rows` builds it.

#include <kroton/variable.h>

namespace kroton {

/// Equal to `value`. A variant reads it from row `step` of `all_steps`, unless `all_steps` would need far more memory
/// than the sequence that `row` comes from. The variant may drop whichever of the two it does not use, so neither may
/// contain an op that can fail on values.
Variable precomputed(const Variable& value, const Variable& all_steps, const Variable& step, const Variable& row);

}  // namespace kroton
