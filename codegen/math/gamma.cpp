// The logarithm of the gamma function and its derivatives, all computed in float64.
//
// lgamma and digamma use a polynomial from 1 to 3, with their roots factored out so that the relative error stays small
// near the roots. A recurrence brings arguments below 1 into that range. Arguments from 3 up use an asymptotic series,
// and negative arguments use a reflection formula.

#include <array>
#include <bit>
#include <numbers>

#include "codegen/math/angles.h"
#include "codegen/math/coefficients.h"
#include "codegen/math/logarithm.h"
#include "codegen/math/math.h"

namespace kroton::codegen::math {
namespace {

using std::numbers::pi;

/// pi * x, modulo pi.
Angle reflection_angle(Scalar x) { return Angle::from_half_turns(x - rint(x)); }

Scalar lgamma_of_magnitude(Scalar a) {
  const DoubleWord log_a = precise_log(a);

  // lgamma(a) = lgamma(a + 1) - log(a)
  const Scalar small = a < 1;
  const Scalar t = select(small, a - 1, a - 2);
  const DoubleWord roots = exact_product(t, select(small, a, a - 1));
  const Scalar factor = horner(coefficients::lgamma_factor, t);
  const Scalar correction = mul_add(roots.low, factor, select(small, -log_a.low, 0));
  const Scalar near = mul_add(roots.high, factor, correction) - select(small, log_a.high, 0);

  constexpr double stirling_constant = 0.41893853320467274178;  // (log(2 pi) - 1) / 2
  const Scalar inverse = 1 / a;
  const Scalar series = mul_add(inverse, evaluate(coefficients::stirling_tail, inverse * inverse), stirling_constant);
  return select(a < 3, near, mul_add(a - 0.5, (log_a.high - 1) + log_a.low, series));
}

/// gamma(a) gamma(-a) = -pi / (a sin(pi a))
Scalar reflected_lgamma_body(Scalar a, Scalar lgamma_a) {
  // For a tiny `a` the product would underflow. Long before that, lgamma(-a) and lgamma(a) are the same float.
  const Scalar reflected = -log(abs(reflection_angle(a).sine()) * (a * (1 / pi))) - lgamma_a;
  return select(a == rint(a), infinity, select(a < 0x1p-60, lgamma_a, reflected));
}

Scalar lgamma_body(Scalar x) {
  static constexpr Routine reflected{"reflected_lgamma", body<reflected_lgamma_body>, 70, Routine::Emission::Outlined};
  const Scalar a = abs(widen(x));
  const Scalar lgamma_a = lgamma_of_magnitude(a);
  // Adding 0 turns the -0 at the roots into +0.
  return cast(rarely(x < 0, reflected, {a, lgamma_a}, lgamma_a + 0), x.dtype());
}

Scalar digamma_of_positive(Scalar x) {
  // digamma(x) = digamma(x + 1) - 1 / x
  const Scalar inverse = 1 / x;
  const Scalar small = x < 1;
  const Scalar shift = select(small, x.like(1), 0);
  const auto [root_high, root_low] = coefficients::digamma_root_parts;
  const Scalar from_root = ((x - (root_high - shift)) - root_low) / (x + shift);
  const Scalar factor = horner(coefficients::digamma_factor, x - (2 - shift));
  const Scalar near = mul_add(from_root, factor, from_root) - select(small, inverse, 0);

  const Scalar series = mul_add(inverse, evaluate(coefficients::digamma_tail, inverse * inverse), -0.5);
  return select(x < 3, near, mul_add(inverse, series, log(x)));
}

/// digamma(x) = digamma(1 - x) - pi cot(pi x)
Scalar reflected_digamma_body(Scalar x, Scalar mirrored) {
  return select(x == rint(x), not_a_number, mirrored - pi / reflection_angle(x).tangent());
}

Scalar digamma_body(Scalar x) {
  static constexpr Routine reflected{"reflected_digamma", body<reflected_digamma_body>, 40,
                                     Routine::Emission::Outlined};
  const Scalar wide = widen(x);
  const Scalar positive = digamma_of_positive(select(wide < 0, 1 - wide, wide));
  return cast(rarely(wide < 0, reflected, {wide, positive}, positive), x.dtype());
}

bool is_low_order(Scalar n) { return n.as_float() >= 1 && n.as_float() <= 4; }

/// Hurwitz's zeta(n + 1, x), the sum of (x + k)^-(n + 1) over k >= 0, for x >= 0 and n >= 1. The first terms are added
/// as they are, and the rest by the Euler-Maclaurin formula.
Scalar zeta_body(Scalar n, Scalar x) {
  constexpr int direct_terms = 10;
  // A low order that is known has its powers multiplied out.
  const auto inverse_power = [&](Scalar base, int added) {
    if (!is_low_order(n)) return pow(base, -added - n);
    Scalar power = base.like(1);
    Scalar square = 1 / base;
    for (auto rest = static_cast<int>(n.as_float().value()) + added; rest > 0; rest /= 2, square = square * square) {
      if (rest % 2 == 1) power = power * square;
    }
    return power;
  };
  const Scalar start = x + direct_terms;
  const Scalar inverse = 1 / start;
  Scalar series = x.like(0);
  for (auto k = std::ssize(coefficients::euler_maclaurin); k > 0; --k) {
    const Scalar growth = (n + 2 * k) * (n + (2 * k + 1)) * (inverse * inverse);
    series = mul_add(series, growth, coefficients::euler_maclaurin.at(k - 1));
  }
  Scalar sum = inverse_power(start, 0) * mul_add(inverse, mul_add((n + 1) * inverse, series, 0.5), 1 / n);
  for (int k = direct_terms - 1; k >= 0; --k) sum = sum + inverse_power(x + k, 1);
  return sum;
}

Scalar zeta(Scalar n, Scalar x) {
  if (is_low_order(n)) return zeta_body(n, x);
  static constexpr Routine routine{"zeta", body<zeta_body>, 1600, Routine::Emission::Outlined};
  return call(routine, {n, x});
}

/// (-1)^(n + 1)
Scalar alternating_sign(Scalar n) { return select(rint(n * 0.5) == n * 0.5, n.like(-1), 1); }

/// For x < 0, the terms with x + k > 0 sum to one zeta function, and the other terms sum to the difference of two zeta
/// functions.
Scalar reflected_zeta_body(Scalar n, Scalar x) {
  const Scalar negative_terms = zeta(n, ceil(x) - x) - zeta(n, 1 - x);
  return select(x == floor(x), infinity, mul_add(alternating_sign(n), negative_terms, zeta(n, x - floor(x))));
}

/// The last entry, for 171!, is infinity.
constexpr auto factorial_bits = [] {
  std::array<std::uint64_t, 172> bits{};
  long double product = 1;
  for (std::size_t n = 0; n + 1 < bits.size(); ++n) {
    bits.at(n) = std::bit_cast<std::uint64_t>(static_cast<double>(product));
    product *= n + 1;
  }
  bits.back() = std::bit_cast<std::uint64_t>(infinity);
  return bits;
}();

Scalar factorial(Scalar n) {
  static constexpr Table table{"factorials", factorial_bits};
  const Scalar position = cast(min(max(n, 0), factorial_bits.size() - 1), DType::Int64);
  return bitcast(lookup(table, position), DType::Float64);
}

/// polygamma(n, x) = (-1)^(n + 1) n! zeta(n + 1, x), for n >= 1.
Scalar polygamma_body(Scalar order, Scalar x) {
  static constexpr Routine reflected{"reflected_zeta", body<reflected_zeta_body>, 4800, Routine::Emission::Outlined};
  const Scalar n = widen(order);
  const Scalar sum = rarely(x < 0, reflected, {n, widen(x)}, zeta(n, widen(x)));
  return cast(alternating_sign(n) * factorial(n) * sum, x.dtype());
}

}  // namespace

Scalar lgamma(Scalar x) {
  static constexpr Routine routine{"lgamma", body<lgamma_body>, 140, Routine::Emission::Outlined};
  return call(routine, {x});
}

Scalar digamma(Scalar x) {
  static constexpr Routine routine{"digamma", body<digamma_body>, 90, Routine::Emission::Outlined};
  return call(routine, {x});
}

Scalar polygamma(Scalar order, Scalar x) {
  static constexpr Routine routine{"polygamma", body<polygamma_body>, 1600, Routine::Emission::Outlined};
  if (is_low_order(order)) return polygamma_body(order, x);
  return select(order == 0, digamma(x), call(routine, {order, x}));
}

}  // namespace kroton::codegen::math
