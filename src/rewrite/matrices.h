#pragma once

// The rules for linear algebra, which the table of algebraic rules lists.

#include "rewrite/matcher.h"

namespace kroton {

/// A product with `inv(a)`, on either side, as a solve.
Variable inverse_in_product(const Apply& node, Matcher& matcher);
/// These two apply to a matrix that is known to be triangular, such as a Cholesky factor or a result of `tril`.
Variable solve_of_triangle(const Apply& node, Matcher& matcher);
Variable pivots_of_triangle(const Apply& node, Matcher& matcher);

}  // namespace kroton
