// The regularised incomplete gamma and beta functions, in float64. They are written on dual numbers, so the same code
// gives their derivatives in the parameters.
//
// Each computes the tail that lies on the near side of the mean, as a factor times a power series or a continued
// fraction. Those take about sqrt(a) terms near the mean, so large parameters use a quadrature rule instead.

#include <algorithm>
#include <array>
#include <functional>
#include <utility>

#include "codegen/math/coefficients.h"
#include "codegen/math/gamma_ratios.h"
#include "codegen/math/special.h"

namespace kroton::codegen::math {
namespace {

using codegen::select;

constexpr double min_for_quadrature = 100;
constexpr auto outlined = Routine::Emission::Outlined;

/// What a routine gives: the value, or the derivative in a parameter.
enum class Part : std::uint8_t { Value, ByA, ByB };

template <Part Wanted>
Scalar part_of(const Dual& x) {
  return Wanted == Part::Value ? x.value : x.slope_or_zero();
}

template <Part Wanted>
Scalar complement(Scalar part) {
  return Wanted == Part::Value ? 1 - part : -part;
}

Dual parameter(Scalar x, bool varies) { return varies ? Dual::varying(widen(x)) : Dual(widen(x)); }

/// A series, by its latest term and what the next term follows from.
struct Series {
  Dual sum;
  Dual term;
  /// For a continued fraction, the ratio of the last two denominators. Steed's method makes it a series.
  Dual ratio;
  Dual a;
  Dual b;
  /// The number of the term.
  Scalar n;
  Scalar x;
  Scalar y;

  void continue_fraction(const Dual& numerator, const Dual& denominator) {
    const Dual next = reciprocal(denominator + numerator * ratio);
    term = -(term * numerator * ratio) * next;
    ratio = next;
  }
};

constexpr std::array dual_members{&Series::sum, &Series::term, &Series::ratio, &Series::a, &Series::b};

/// The part of the sum that is wanted comes first.
std::vector<Scalar> state_of(const Series& series, bool has_slopes) {
  std::vector<Scalar> state;
  for (const auto member : dual_members) {
    if (has_slopes) state.push_back((series.*member).slope_or_zero());
    state.push_back((series.*member).value);
  }
  state.insert(state.end(), {series.n, series.x, series.y});
  return state;
}

template <bool HasSlopes, void (*NextTerm)(Series&)>
Scalar add_term(std::span<Scalar> state) {
  constexpr int max_terms = 1000;
  const auto dual = [&](std::size_t i) { return HasSlopes ? Dual(state[2 * i + 1], state[2 * i]) : Dual(state[i]); };
  Series series{dual(0), dual(1), dual(2), dual(3), dual(4), state.end()[-3] + 1, state.end()[-2], state.back()};
  NextTerm(series);
  series.sum = series.sum + series.term;
  std::ranges::copy(state_of(series, HasSlopes), state.begin());
  const auto counts = [](Scalar term, Scalar sum) { return abs(term) > abs(sum) * 0x1p-55; };
  return (counts(series.term.value, series.sum.value) |
          counts(series.term.slope_or_zero(), series.sum.slope_or_zero())) &
         (series.n < max_terms);
}

/// Adds the further terms in the lanes that are wanted. The other lanes give a meaningless result at once.
template <Part Wanted, void (*NextTerm)(Series&)>
Scalar sum_where(Scalar is_wanted, Series series) {
  constexpr bool has_slopes = Wanted != Part::Value;
  static constexpr Iteration iteration{"series", add_term<has_slopes, NextTerm>, 500};
  series.term = select(is_wanted, series.term, series.x.like(0));
  return iterate(iteration, state_of(series, has_slopes));
}

/// The terms of a (-x)^n / (n! (a + n)) where `y` is negative, and otherwise of x^n / ((a + 1) ... (a + n)).
void next_gamma_term(Series& s) {
  const Scalar alternates = s.y < 0;
  const Scalar one = s.x.like(1);
  s.term = s.term * (select(alternates, s.a + (s.n - 1), one) * s.y / ((s.a + s.n) * select(alternates, s.n, one)));
}

/// Legendre's fraction.
void next_gamma_fraction(Series& s) { s.continue_fraction((s.a - s.n) * s.n, Dual(s.x) - s.a + (2 * s.n + 1)); }

/// The terms of a (1 - b)(2 - b) ... (n - b) x^n / (n! (a + n)).
void next_beta_term(Series& s) {
  s.term = s.term * ((s.a + (s.n - 1)) * (Dual(s.n) - s.b) * s.x / ((s.a + s.n) * s.n));
}

/// The fraction of DiDonato and Morris, which does not cancel if one parameter is huge.
void next_beta_fraction(Series& s) {
  const Dual inverse = reciprocal(s.a + (2 * s.n - 1));
  const Dual common = (s.b - s.n) * (s.n * s.x) * inverse;
  const Dual numerator = (s.a + (s.n - 1)) * inverse * ((s.a + s.b + (s.n - 1)) * s.x) * common;
  const Dual gap = s.a * s.y - s.b * s.x;
  s.continue_fraction(numerator, common + s.n + (s.a + s.n) / (s.a + (2 * s.n + 1)) * (gap + (1 + s.n * (1 + s.y))));
}

/// e^w - 1 - w, for |w| <= 3/2.
Scalar exp_excess(Scalar w) {
  constexpr int last_power = 22;
  Scalar series = w.like(1);
  for (int power = last_power; power > 2; --power) series = mul_add(series, w * (1.0 / power), 1);
  return series * w * w * 0.5;
}

/// log(1 - p + p e^w) - p w, for p <= 1/2.
Scalar bernoulli_excess(Scalar w, Scalar p) {
  const Scalar excess = exp_excess(w);
  const Scalar z = p * (w + excess);
  return p * excess - deviance(w.like(1), z, 1 + z).value;
}

/// The integral of exp(-rate u - scale excess(u)) from 0 up. Near 0, scale excess(u) is curvature u^2 / 2.
Dual tail_integral(const Dual& rate, const Dual& scale, Scalar curvature, const std::function<Scalar(Scalar)>& excess) {
  static constexpr Routine power{"exp", body<static_cast<Scalar (*)(Scalar)>(exp)>, 20, outlined};
  // The integral ends about where the exponent is this far under 0.
  constexpr double depth = 56;
  const Scalar width = 2 * depth / (rate.value + sqrt(mul_add(rate.value, rate.value, 2 * depth * curvature)));
  Dual total = width.like(0);
  for (std::size_t i = 0; i < coefficients::legendre_nodes.size(); ++i) {
    const Scalar u = width * coefficients::legendre_nodes.at(i);
    const Dual exponent = -(rate * u + scale * excess(u));
    const Scalar term = call(power, {exponent.value}) * coefficients::legendre_weights.at(i);
    total = total + exponent.chain(term, term);
  }
  return total * width;
}

/// The tail beyond x, by the substitution t = x e^u or t = x e^-u.
template <Part Wanted>
Scalar gamma_tail(Scalar shape, Scalar x) {
  static constexpr Routine excess{"exp_excess", body<exp_excess>, 45, outlined};
  const Dual a = parameter(shape, Wanted == Part::ByA);
  const Scalar sign = select(x < shape, x.like(-1), 1);
  const Dual integral = tail_integral((Dual(x) - a) * sign, x, x, [&](Scalar u) { return call(excess, {sign * u}); });
  return part_of<Wanted>(exp(log_gamma_factor(a, x)) * (a * integral));
}

template <Part Wanted, bool IsUpper>
Scalar gammainc_body(Scalar shape, Scalar end) {
  static constexpr Routine by_quadrature{"gamma_tail", body<gamma_tail<Wanted>>, 2500, outlined};
  const Dual a = parameter(shape, Wanted == Part::ByA);
  const Scalar x = widen(end);
  const Scalar zero = x.like(0);
  const Scalar is_large = a.value >= min_for_quadrature;
  const Scalar alternates = (a.value < 1) & (x < 1.5);
  const Scalar is_below = select(is_large, x < a.value, alternates | ((a.value >= 1) & (x < a.value + 1)));

  const Dual log_factor = select(alternates, log_power_factor(a, x), log_gamma_factor(a, x));
  const Dual factor = exp(log_factor);
  const Scalar series = sum_where<Wanted, next_gamma_term>(
      is_below & ~is_large, {zero, factor, zero, a, zero, zero, x, select(alternates, -x, x)});
  const Dual ratio = reciprocal(Dual(x) - a + 1);
  const Dual first = factor * a * ratio;
  const Scalar fraction =
      sum_where<Wanted, next_gamma_fraction>(~is_below & ~is_large, {first, first, ratio, a, zero, zero, x, zero});
  const Scalar tail =
      rarely(is_large, by_quadrature, {a.value, x}, select(is_below, part_of<Wanted>(factor) + series, fraction));

  Scalar other = complement<Wanted>(tail);
  // For a tiny `a`, the lower tail is near 1 even on this side.
  if (IsUpper) other = select(alternates, -expm1(log_factor.value) - series, other);
  const Scalar result = select(IsUpper ? is_below : ~is_below, other, tail);

  const Scalar limit = Wanted == Part::Value ? cast(IsUpper ? x < a.value : x > a.value, x.dtype()) : zero;
  const Scalar is_at_limit = (x == 0) | (x == infinity) | (a.value == infinity);
  const Scalar is_valid = (a.value >= 0) & (x >= 0) & ~(is_at_limit & (x == a.value));
  return cast(select(is_valid, select(is_at_limit, limit, result), not_a_number), end.dtype());
}

/// The operands of `betainc`, exchanged where x lies past the mean.
template <Part Wanted>
struct BetaTail {
  BetaTail(Scalar first, Scalar second, Scalar end)
      : a(parameter(first, Wanted == Part::ByA)),
        b(parameter(second, Wanted == Part::ByB)),
        point(UnitPoint::at(widen(end))),
        is_exchanged((a.value + 1) * point.y < (b.value + 1) * point.x) {
    const auto exchange = [&](auto& one, auto& other) {
      one = select(is_exchanged, std::exchange(other, select(is_exchanged, one, other)), one);
    };
    exchange(a, b);
    exchange(point.x, point.y);
    exchange(point.log_x, point.log_y);
  }

  Dual gap() const { return a * point.y - b * point.x; }

  Dual a;
  Dual b;
  UnitPoint point;
  Scalar is_exchanged;
};

/// By the substitution logit(t) = logit(x) - u.
template <Part Wanted>
Scalar beta_tail(Scalar first, Scalar second, Scalar end) {
  static constexpr Routine excess{"bernoulli_excess", body<bernoulli_excess>, 130, outlined};
  const BetaTail<Wanted> tail(first, second, end);
  const Scalar x = tail.point.x;
  const Scalar y = tail.point.y;
  const Dual total = tail.a + tail.b;
  const Dual integral = tail_integral(tail.gap(), total, total.value * x * y,
                                      [&](Scalar u) { return call(excess, {select(x < y, -u, u), min(x, y)}); });
  return part_of<Wanted>(exp(log_beta_factor(tail.a, tail.b, tail.point, tail.a.value < 1)) * (tail.a * integral));
}

template <Part Wanted>
Scalar betainc_body(Scalar first, Scalar second, Scalar end) {
  static constexpr Routine by_quadrature{"beta_tail", body<beta_tail<Wanted>>, 5000, outlined};
  const BetaTail<Wanted> near(first, second, end);
  const auto& [a, b, point, is_exchanged] = near;
  const Scalar zero = point.x.like(0);
  const Scalar is_large = min(a.value, b.value) >= min_for_quadrature;
  const Scalar is_small = a.value < 1;

  const Dual log_factor = log_beta_factor(a, b, point, is_small);
  const Dual factor = exp(log_factor);
  const Scalar series = sum_where<Wanted, next_beta_term>(is_small, {zero, factor, zero, a, b, zero, point.x, point.y});
  const Dual leading = (a + 1) / (near.gap() + 1);
  const Dual term = factor * leading;
  const Scalar fraction = sum_where<Wanted, next_beta_fraction>(
      ~is_small & ~is_large, {term, term, leading / a, a, b, zero, point.x, point.y});
  const Scalar tail = rarely(is_large, by_quadrature, {widen(first), widen(second), widen(end)},
                             select(is_small, part_of<Wanted>(factor) + series, fraction));

  Scalar other = complement<Wanted>(tail);
  if (Wanted == Part::Value) other = select(is_small, -expm1(log_factor.value) - series, other);
  const Scalar result = cast(select(is_exchanged, other, tail), end.dtype());

  const Scalar is_one = (end == 1) | ((end > 0) & ((first == 0) | (second == infinity)));
  const Scalar is_zero = (end == 0) | (first == infinity) | (second == 0);
  const Scalar is_degenerate = (first == second) & ((first == 0) | (first == infinity));
  const Scalar has_parameters = Wanted == Part::Value ? (first >= 0) & (second >= 0) : (first > 0) & (second > 0);
  return select(has_parameters & (end >= 0) & (end <= 1) & ~is_degenerate,
                select(is_one, Wanted == Part::Value ? 1 : 0, select(is_zero, 0, result)), not_a_number);
}

/// The limit of c x^(a - 1) at x = 0.
Scalar power_at_zero(Scalar a, Scalar c) { return select(a == 1, c, select(a < 1, a.like(infinity), 0)); }

Scalar gamma_density_body(Scalar shape, Scalar end) {
  const Scalar a = widen(shape);
  const Scalar x = widen(end);
  const Scalar inside = exp(log_gamma_factor(a, x) + log(a) - log(x));
  const Scalar density = select(x == 0, power_at_zero(a, a), select(x == infinity, 0, inside));
  return cast(select((a >= 0) & (x >= 0), density, not_a_number), end.dtype());
}

Scalar beta_density_body(Scalar first, Scalar second, Scalar end) {
  const Scalar a = widen(first);
  const Scalar b = widen(second);
  const Scalar x = widen(end);
  const Scalar inside = exp(log_beta_factor(a, b, x) + log(a) - log(x) - log1p(-x));
  const Scalar density = select(x == 0, power_at_zero(a, b), select(x == 1, power_at_zero(b, a), inside));
  return cast(select((a >= 0) & (b >= 0), density, not_a_number), end.dtype());
}

}  // namespace

Scalar gammainc(Scalar a, Scalar x) {
  static constexpr Routine routine{"gammainc", body<gammainc_body<Part::Value, false>>, 1200, outlined};
  return call(routine, {a, x});
}

Scalar gammaincc(Scalar a, Scalar x) {
  static constexpr Routine routine{"gammaincc", body<gammainc_body<Part::Value, true>>, 1200, outlined};
  return call(routine, {a, x});
}

Scalar gammainc_by_a(Scalar a, Scalar x) {
  static constexpr Routine routine{"gammainc_by_a", body<gammainc_body<Part::ByA, false>>, 2400, outlined};
  return call(routine, {a, x});
}

Scalar gamma_density(Scalar a, Scalar x) {
  static constexpr Routine routine{"gamma_density", body<gamma_density_body>, 400, outlined};
  return call(routine, {a, x});
}

Scalar betainc(Scalar a, Scalar b, Scalar x) {
  static constexpr Routine routine{"betainc", body<betainc_body<Part::Value>>, 1800, outlined};
  return call(routine, {a, b, x});
}

Scalar betainc_by_a(Scalar a, Scalar b, Scalar x) {
  static constexpr Routine routine{"betainc_by_a", body<betainc_body<Part::ByA>>, 3600, outlined};
  return call(routine, {a, b, x});
}

Scalar betainc_by_b(Scalar a, Scalar b, Scalar x) {
  static constexpr Routine routine{"betainc_by_b", body<betainc_body<Part::ByB>>, 3600, outlined};
  return call(routine, {a, b, x});
}

Scalar beta_density(Scalar a, Scalar b, Scalar x) {
  static constexpr Routine routine{"beta_density", body<beta_density_body>, 800, outlined};
  return call(routine, {a, b, x});
}

}  // namespace kroton::codegen::math
