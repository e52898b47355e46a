#pragma once

#include <kroton/variable.h>

namespace kroton {

/// Bools and integers in the 64-bit dtype that their sums and products have.
Variable widened_for_totals(const Variable& x);

/// For each element, the product of the others along `axis`. It divides nothing, so zeros are safe at every order.
Variable product_of_others(const Variable& x, int axis);

}  // namespace kroton
