// The hyperbolic functions and their inverses, in forms that avoid cancellation and early overflow.

#include <numbers>

#include "codegen/math/exponential.h"
#include "codegen/math/math.h"

namespace kroton::codegen::math {
namespace {

/// e^|x| / 2, which stays finite for longer than e^|x|.
Exponential half_exponential(Scalar x) { return exponential(abs(x), -1); }

/// With h = (e^|x| - 1) / 2, sinh|x| = h + h / (2 h + 1), in which nothing cancels.
Scalar sinh_body(Scalar x) {
  const Scalar h = half_exponential(x).minus(0.5);
  const Scalar ratio = min(h / (h + 0.5), 1);  // 1 for an infinite h too.
  return copysign(mul_add(ratio, 0.5, h), x);
}

Scalar cosh_body(Scalar x) {
  const Scalar half = half_exponential(x).value();
  return half + 0.25 / half;
}

Scalar tanh_body(Scalar x) {
  const Scalar e = expm1_of_modest_negative(max(-60, abs(x) * -2));
  return copysign(e / (e + 2), x);
}

/// With e = e^(-2 |x|), it is 4 e / (1 + e)^2.
Scalar sech_squared_body(Scalar x) {
  const Scalar four_e = exponential(abs(x) * -2, 2).value();
  return four_e / mul_add(four_e, mul_add(four_e, 0.0625, 0.5), 1);
}

/// With t = e^|x| - 1, cosh(x) - 1 is t^2 / (2 t + 2), in which nothing cancels. Past 20, cosh is half an exponential.
Scalar log_cosh_body(Scalar x) {
  const Scalar t = expm1(min(20, abs(x)));
  return select(abs(x) > 20, abs(x) - std::numbers::ln2, log1p(t * (t / mul_add(t, 2, 2))));
}

/// log(a + sqrt(a^2 ± 1)), where `excess` is that sum minus 1. A large `a` uses log(2 a), before a^2 can overflow.
Scalar inverse_from_excess(Scalar a, Scalar excess) {
  const Scalar large = a > 0x1p28;
  return log1p(select(large, a - 1, excess)) + select(large, a.like(std::numbers::ln2), 0);
}

Scalar asinh_body(Scalar x) {
  const Scalar a = abs(x);
  return copysign(inverse_from_excess(a, mul_add(a, a / (sqrt(mul_add(a, a, 1)) + 1), a)), x);
}

Scalar acosh_body(Scalar x) {
  const Scalar t = x - 1;
  return select(x < 1, not_a_number, inverse_from_excess(x, t + sqrt(mul_add(t, t, t * 2))));
}

/// atanh(a) = log(1 + 2 a / (1 - a)) / 2, with the quotient arranged so that its leading term is exact.
Scalar atanh_body(Scalar x) {
  const Scalar a = abs(x);
  return select(a > 1, not_a_number, copysign(log1p(mul_add(a, a / (1 - a), a) * 2) * 0.5, x));
}

}  // namespace

Scalar sinh(Scalar x) {
  static constexpr Routine routine{"sinh", body<sinh_body>, 30, Routine::Emission::Outlined};
  return call(routine, {x});
}

Scalar cosh(Scalar x) {
  static constexpr Routine routine{"cosh", body<cosh_body>, 24, Routine::Emission::Outlined};
  return call(routine, {x});
}

Scalar tanh(Scalar x) {
  static constexpr Routine routine{"tanh", body<tanh_body>, 24};
  return call(routine, {x});
}

Scalar sech_squared(Scalar x) {
  static constexpr Routine routine{"sech_squared", body<sech_squared_body>, 26};
  return call(routine, {x});
}

Scalar log_cosh(Scalar x) {
  static constexpr Routine routine{"log_cosh", body<log_cosh_body>, 62, Routine::Emission::Outlined};
  return call(routine, {x});
}

Scalar asinh(Scalar x) {
  static constexpr Routine routine{"asinh", body<asinh_body>, 46, Routine::Emission::Outlined};
  return call(routine, {x});
}

Scalar acosh(Scalar x) {
  static constexpr Routine routine{"acosh", body<acosh_body>, 44, Routine::Emission::Outlined};
  return call(routine, {x});
}

Scalar atanh(Scalar x) {
  static constexpr Routine routine{"atanh", body<atanh_body>, 42, Routine::Emission::Outlined};
  return call(routine, {x});
}

}  // namespace kroton::codegen::math
