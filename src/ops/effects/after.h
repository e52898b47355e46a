#pragma once

// An op that orders computations without changing any value.

#include <kroton/variable.h>

namespace kroton {

/// Equal to `value`, but `others` count as needed wherever the result is needed, and are computed first. This keeps
/// them from moving into a branch that is their only reader. It costs native code nothing.
Variable after(const Variable& value, const Variables& others);

}  // namespace kroton
