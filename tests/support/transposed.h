#pragma once

// Jacobian-vector products by reverse mode alone, as a second opinion on forward mode.

#include <kroton/kroton.h>

namespace kroton::testing {

/// What `Rop` gives. A pullback is linear in its cotangents, so its own pullback with respect to them is that product.
inline std::vector<Variable> transposed_rop(const Variables& ys, const Variables& wrt, const Variables& vs) {
  const GradOptions options{.disconnected_inputs = Policy::Ignore};
  Variables cotangents;
  for (const Variable& y : ys) cotangents.push_back(ones_like(y));
  return Lop(Lop(ys, wrt, cotangents, options), cotangents, vs, options);
}

}  // namespace kroton::testing
