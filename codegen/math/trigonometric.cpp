// The trigonometric functions and their inverses. angles.h has the range reduction.

#include "codegen/math/angles.h"
#include "codegen/math/coefficients.h"
#include "codegen/math/math.h"

namespace kroton::codegen::math {
namespace {

/// sin(x + quadrants * pi / 2), so that one copy of the long reduction serves both sine and cosine.
Scalar huge_sine_body(Scalar x, Scalar quadrants) {
  const auto [quadrant, remainder] = Angle::from_huge_radians(x);
  return Angle{quadrant + unsigned_bits(quadrants + integer_shifter.of(x)), remainder}.sine();
}

constexpr Routine huge_sine{"huge_sine", body<huge_sine_body>, 130, Routine::Emission::LaneByLane};

Scalar sin_body(Scalar x) { return rarely(is_huge_angle(x), huge_sine, {x, x.like(0)}, Angle::from_radians(x).sine()); }

Scalar cos_body(Scalar x) {
  return rarely(is_huge_angle(x), huge_sine, {x, x.like(1)}, Angle::from_radians(x).cosine());
}

Scalar huge_tangent_body(Scalar x) { return Angle::from_huge_radians(x).tangent(); }

Scalar tan_body(Scalar x) {
  static constexpr Routine huge_tangent{"huge_tangent", body<huge_tangent_body>, 130, Routine::Emission::LaneByLane};
  return rarely(is_huge_angle(x), huge_tangent, {x}, Angle::from_radians(x).tangent());
}

/// quadrants * pi / 2 + x
Scalar add_quadrants(Scalar x, int quadrants) {
  const auto& parts = coefficients::half_pi_parts.of(x);
  return (x + quadrants * parts[1]) + quadrants * parts[0];
}

/// For |x| <= 1/2, `angle` is asin|x|. Beyond 1/2 the polynomial would converge slowly, so `folded` is true and `angle`
/// is acos|x| / 2 = asin(sqrt((1 - |x|) / 2)).
struct FoldedArcsine {
  Scalar folded;
  Scalar angle;
};

FoldedArcsine folded_arcsine(Scalar x) {
  const Scalar folded = abs(x) > 0.5;
  const Scalar z = select(folded, mul_add(abs(x), -0.5, 0.5), x * x);
  const Scalar sine = select(folded, sqrt(z), abs(x));
  return {folded, mul_add(sine, z * evaluate(coefficients::asin_tail, z), sine)};
}

Scalar asin_body(Scalar x) {
  const auto [folded, angle] = folded_arcsine(x);
  const auto& half_pi = coefficients::half_pi_parts.of(x);
  return copysign(select(folded, mul_add(angle, -2, half_pi[0]) + half_pi[1], angle), x);
}

Scalar acos_body(Scalar x) {
  const auto [folded, angle] = folded_arcsine(x);
  return select(folded, select(x < 0, add_quadrants(angle * -2, 2), angle * 2), add_quadrants(-copysign(angle, x), 1));
}

/// The angle in the first quadrant whose tangent is `ratio`, or is 1 / `ratio` if `steep`. The ratio is at most 1.
Scalar first_quadrant_angle(Scalar ratio, Scalar steep) {
  const Scalar z = ratio * ratio;
  const Scalar angle = mul_add(ratio, z * horner(coefficients::atan_tail, z), ratio);
  return select(steep, add_quadrants(-angle, 1), angle);
}

Scalar atan_body(Scalar x) {
  const Scalar steep = abs(x) > 1;
  return copysign(first_quadrant_angle(select(steep, 1 / abs(x), abs(x)), steep), x);
}

Scalar atan2_body(Scalar y, Scalar x) {
  const Scalar steep = abs(y) > abs(x);
  const Scalar smaller = select(steep, abs(x), abs(y));
  const Scalar larger = select(steep, abs(y), abs(x));
  // 0 / 0 counts as 0, and infinity / infinity as 1.
  const Scalar ratio = select(smaller == larger, select(larger == 0, larger, 1), smaller / larger);
  const Scalar angle = first_quadrant_angle(ratio, steep);
  return copysign(select(bits_of(x) < 0, add_quadrants(-angle, 2), angle), y);
}

}  // namespace

Scalar sin(Scalar x) {
  static constexpr Routine routine{"sin", body<sin_body>, 28};
  return call(routine, {x});
}

Scalar cos(Scalar x) {
  static constexpr Routine routine{"cos", body<cos_body>, 28};
  return call(routine, {x});
}

Scalar tan(Scalar x) {
  static constexpr Routine routine{"tan", body<tan_body>, 24, Routine::Emission::Outlined};
  return call(routine, {x});
}

Scalar asin(Scalar x) {
  static constexpr Routine routine{"asin", body<asin_body>, 28, Routine::Emission::Outlined};
  return call(routine, {x});
}

Scalar acos(Scalar x) {
  static constexpr Routine routine{"acos", body<acos_body>, 34, Routine::Emission::Outlined};
  return call(routine, {x});
}

Scalar atan(Scalar x) {
  static constexpr Routine routine{"atan", body<atan_body>, 32, Routine::Emission::Outlined};
  return call(routine, {x});
}

Scalar atan2(Scalar y, Scalar x) {
  static constexpr Routine routine{"atan2", body<atan2_body>, 44, Routine::Emission::Outlined};
  return call(routine, {y, x});
}

}  // namespace kroton::codegen::math
