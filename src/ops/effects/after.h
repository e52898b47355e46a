#pragma once

#include <kroton/variable.h>

namespace kroton {

/// `value`, but the others count as needed wherever it is, and come first. That keeps them from moving into a branch
/// that alone reads them. It costs native code nothing.
Variable after(const Variable& value, const Variables& others);

}  // namespace kroton
