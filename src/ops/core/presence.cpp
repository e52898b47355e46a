#include "ops/core/presence.h"

namespace kroton {

Array presence_along(Lowering& lowering, const Array& masked, const std::vector<bool>& reduced) {
  // Read as a signed integer, -0 is the lowest of all floats. So this test takes one instruction for each vector.
  const Array highest = lowering.reduce(masked.shape, reduced, Combine::Max, [&](const Scalars& position) {
    return bits_of(lowering.read(masked, position));
  });
  return lowering.view(highest.shape, [&](const Scalars& position) {
    return ~is_absent(bitcast(lowering.read(highest, position), masked.dtype));
  });
}

Scalar absent_unless(Scalar is_present, Scalar total) { return select(is_present, total + 0, -0.0); }

Scalar is_term_absent(Scalar a, Scalar b, std::array<bool, 2> is_masked) {
  const Scalar never = a.pool().constant(DType::Bool, false);
  return (is_masked[0] ? is_absent(a) : never) | (is_masked[1] ? is_absent(b) : never);
}

}  // namespace kroton
