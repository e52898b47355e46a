#pragma once

// `with_update`, which attaches an update of a shared variable to a value, as batch norm does for its statistics.

#include <kroton/shared.h>

namespace kroton {

/// The value of `x`. A function that uses the result also gives `target` the value `next`, as a default update. A
/// function that only reads `target` does not. Several `with_update`s of one target apply in the order in which they
/// were built, and each sees the previous result in place of `target`.
[[nodiscard]] Variable with_update(const Operand& x, const Shared& target, const Variable& next);

}  // namespace kroton
