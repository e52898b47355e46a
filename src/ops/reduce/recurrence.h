#pragma once

// What other ops need from the linear recurrence, which is the primitive behind `cumsum`.

#include <kroton/variable.h>

namespace kroton {

/// y[i] = terms[i] + factors[i] * y[i - 1] along `axis`, starting from 0.
Variable linear_recurrence(const Variable& terms, const Variable& factors, int axis);

/// For each element, the product of the other elements along `axis`. It does not divide, so zeros are safe in
/// derivatives of every order.
Variable product_of_others(const Variable& x, int axis);

}  // namespace kroton
