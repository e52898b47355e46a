#pragma once

#include <kroton/variable.h>

namespace kroton {

/// For each element, the product of the others along `axis`. It divides nothing, so zeros are safe at every order.
Variable product_of_others(const Variable& x, int axis);

}  // namespace kroton
