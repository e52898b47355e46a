// Bessel functions of orders 0 and 1. Each has a polynomial in x^2 up to 8, and polynomials in 1 / x from there on.

#include <numbers>

#include "codegen/math/coefficients.h"
#include "codegen/math/math.h"
#include "codegen/math/special.h"

namespace kroton::codegen::math {
namespace {

constexpr double far_start = 8;

template <int Order>
Scalar scaled_modified_body(Scalar x) {
  const Scalar a = abs(x);
  const Scalar series = mul_add(a * a, evaluate(Order == 0 ? coefficients::i0_near : coefficients::i1_near, a * a), 1);
  const Scalar near = exp(-a) * (Order == 0 ? series : 0.5 * a * series);
  const Scalar inverse = 1 / a;
  const Scalar far = evaluate(Order == 0 ? coefficients::i0_far : coefficients::i1_far, inverse - 0.5 / far_start);
  const Scalar magnitude = select(a < far_start, near, far * sqrt(inverse));
  return Order == 0 ? magnitude : copysign(magnitude, x);
}

/// Far out, the function is P cos(phase) - Q sin(phase). The phase is x minus an odd multiple of pi / 4, which is
/// subtracted by the addition theorems, and so without rounding.
template <int Order>
Scalar first_kind_body(Scalar x) {
  const Scalar a = abs(x);
  const Scalar fitted =
      evaluate(Order == 0 ? coefficients::j0_near : coefficients::j1_near, mul_add(a, a, -far_start * far_start / 2));
  // The polynomial is centred, so that it cancels less. So it is not exactly 1 at 0.
  const Scalar series = select(a < 0x1p-14, mul_add(a * a, -0.25 / (Order + 1), 1), min(1, fitted));
  const Scalar near = Order == 0 ? series : 0.5 * a * series;

  const Scalar inverse = 1 / a;
  const Scalar p = evaluate(Order == 0 ? coefficients::j0_cosine : coefficients::j1_cosine, inverse * inverse);
  const Scalar q = evaluate(Order == 0 ? coefficients::j0_sine : coefficients::j1_sine, inverse * inverse) * inverse;
  const Scalar total = sin(a) + cos(a);
  const Scalar difference = sin(a) - cos(a);
  const Scalar wave = Order == 0 ? p * total - q * difference : p * difference + q * total;
  const Scalar value = select(a < far_start, near, wave * sqrt(inverse) * std::numbers::inv_sqrtpi);
  return Order == 0 ? value : flip_sign(value, unsigned_bits(x));
}

}  // namespace

Scalar i0e(Scalar x) {
  static constexpr Routine routine{"i0e", body<scaled_modified_body<0>>, 80, Routine::Emission::Outlined};
  return call(routine, {x});
}

Scalar i1e(Scalar x) {
  static constexpr Routine routine{"i1e", body<scaled_modified_body<1>>, 80, Routine::Emission::Outlined};
  return call(routine, {x});
}

Scalar j0(Scalar x) {
  static constexpr Routine routine{"j0", body<first_kind_body<0>>, 120, Routine::Emission::Outlined};
  return call(routine, {x});
}

Scalar j1(Scalar x) {
  static constexpr Routine routine{"j1", body<first_kind_body<1>>, 120, Routine::Emission::Outlined};
  return call(routine, {x});
}

}  // namespace kroton::codegen::math
