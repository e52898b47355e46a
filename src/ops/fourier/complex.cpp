// Arithmetic on complex arrays, composed from ops on their two parts.

#include <kroton/fft.h>
#include <kroton/indexing.h>
#include <kroton/special.h>

#include "graph/diagnostics.h"
#include "graph/site.h"
#include "ops/core/promotion.h"
#include "ops/shape/shape_ops.h"

namespace kroton {
namespace {

Variable part_of(const Variable& z, int part) {
  if (z.ndim() == 0) reject<ShapeError>("{} is not a complex array, whose last axis would have the extent 2", z);
  return expect_extent(z, -1, 2, "the last axis of a complex array has the extent {}, and not {}")(ellipsis, part);
}

}  // namespace

Variable to_complex(const Operand& real_part, const Operand& imaginary_part) {
  const Site site(real_part, "to_complex");
  const std::vector<Variable> parts = promoted({real_part, imaginary_part});
  const Extents extents = shape(parts[0] + parts[1]);
  return stack({broadcast_to(parts[0], extents), broadcast_to(parts[1], extents)}, {.axis = -1});
}

Variable real(const Operand& z) {
  const Site site(z, "real");
  return part_of(z, 0);
}

Variable imag(const Operand& z) {
  const Site site(z, "imag");
  return part_of(z, 1);
}

Variable conj(const Operand& z) {
  const Site site(z, "conj");
  return to_complex(real(z), -imag(z));
}

Variable complex_mul(const Operand& a, const Operand& b) {
  const Site site(a, "complex_mul");
  return to_complex(real(a) * real(b) - imag(a) * imag(b), real(a) * imag(b) + imag(a) * real(b));
}

Variable complex_abs(const Operand& z) {
  const Site site(z, "complex_abs");
  return hypot(real(z), imag(z));
}

Variable complex_angle(const Operand& z) {
  const Site site(z, "complex_angle");
  return atan2(imag(z), real(z));
}

void detail::require_complex(const Shape& shape) {
  if (shape.ndim() == 0 || shape[shape.ndim() - 1] != 2)
    throw ShapeError(fmt::format("a tensor of shape {} is not a complex array, whose last extent would be 2", shape));
}

}  // namespace kroton
