#pragma once

#include <kroton/shared.h>

namespace kroton {

/// The value of `x`. A function that uses it also gives `target` the value `next`, as a default update; one that only
/// reads `target` does not. Several for one target take turns in the order in which they were built, each with the
/// result of the one before in place of `target`.
[[nodiscard]] Variable with_update(const Operand& x, const Shared& target, const Variable& next);

}  // namespace kroton
