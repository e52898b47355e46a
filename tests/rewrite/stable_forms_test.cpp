// Formulas that more than one stable form applies to are right at both ends of their range, in value and in slope.

#include <numbers>

#include "support/exact.h"

namespace kroton::testing {
namespace {

using std::numbers::inv_sqrtpi_v;
using Formula = std::function<Exact(Exact)>;

/// Magnitudes from the smallest of the dtype to the largest, and closely spaced where formulas hand over.
std::vector<double> magnitudes(DType dtype) {
  std::vector<double> values;
  for (int step = -39; step < 40; ++step) values.push_back(std::pow(FloatLimits(dtype).largest, step / 40.0));
  for (int step = 1; step < 80; ++step) values.insert(values.end(), {step / 16.0, step * 0.625, step * 11.0});
  return values;
}

enum class Side : std::uint8_t { Negative, Positive, Both };

/// Checks each spelling of one function of `x`. An error may be as large as that from rounding x itself eight times.
void check_spellings(const Variable& x, Side side, const Variables& spellings, const Formula& value,
                     const Formula& slope, Location where = Location::current()) {
  std::vector<double> points;
  for (const double magnitude : magnitudes(x.dtype())) {
    if (side != Side::Positive) points.push_back(-magnitude);
    if (side != Side::Negative) points.push_back(magnitude);
  }
  // A slope just above the smallest normal number may have a subnormal factor, which native code flushes to 0.
  const double smallest = FloatLimits(x.dtype()).smallest_normal;
  std::erase_if(points,
                [&](double at) { return std::abs(slope(at)) > smallest && std::abs(slope(at)) < 8 * smallest; });
  Variables outputs;
  for (const Variable& y : spellings) outputs.insert(outputs.end(), {y, grad(sum(y), x)});
  const Tensor argument = doubles(points).astype(x.dtype());
  const Outputs got = function({x}, outputs)(argument);
  const Exacts at = exacts(argument);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Formula& truth = i % 2 == 0 ? value : slope;
    const std::vector<double> found = got[i].to_vector<double>();
    for (std::size_t k = 0; k < at.size(); ++k) {
      INFO((i % 2 == 0 ? "" : "the slope of ") << pp(spellings[i / 2]) << " at " << at[k]);
      const Exact sensitivity = std::abs(truth(at[k] * (1 + 0x1p-20L)) - truth(at[k])) * 0x1p20L;
      check_digits(Tensor(found[k]).astype(x.dtype()), {truth(at[k])}, 8, sensitivity, where);
    }
  }
}

Exact exact_log1mexp(Exact x) { return x > -1 ? std::log(-std::expm1(x)) : std::log1p(-std::exp(x)); }
Exact exact_softplus(Exact x) { return x > 100 ? x : std::log1p(std::exp(x)); }
Exact exact_sigmoid(Exact x) { return 1 / (1 + std::exp(-x)); }

/// 1 - sqrt(pi) x e^(x^2) erfc(x), by its asymptotic series, for x >= 7.
Exact erfc_deficit(Exact x) {
  Exact sum = 0, term = -1;
  for (int k = 1; k <= 45; ++k) sum += term *= (0.5L - k) / (x * x);
  return sum;
}

Exact exact_erfcx(Exact x) {
  return x < 7 ? std::exp(x * x) * std::erfc(x) : inv_sqrtpi_v<Exact> * (1 - erfc_deficit(x)) / x;
}

Exact exact_log_erfc(Exact x) { return x < 0.5 ? std::log1p(-std::erf(x)) : std::log(exact_erfcx(x)) - x * x; }
Exact log_erfc_slope(Exact x) { return -2 * inv_sqrtpi_v<Exact> / exact_erfcx(x); }

#define ON_A_VECTOR_IN_EVERY_MODE() \
  IN_EVERY_MODE();                  \
  const Variable x = vector("x", GENERATE(DType::Float32, DType::Float64))

TEST_CASE("The logarithm of a difference of exponentials is right at both ends") {
  ON_A_VECTOR_IN_EVERY_MODE();
  check_spellings(x, Side::Negative,
                  {log1mexp(x), log(1 - exp(x)), log1p(-exp(x)), log(-expm1(x)), log(-exp(x) + 1), log(-(exp(x) - 1)),
                   log1p(0 - exp(x)), log(exp(0 * x) - exp(x)), log(1 - flatten(exp(x))), log1p(-flatten(exp(x)))},
                  exact_log1mexp, [](Exact at) { return -1 / std::expm1(-at); });
  check_spellings(
      x, Side::Positive, {log(exp(x) - 1), log(expm1(x)), log(-1 + exp(x))},
      [](Exact at) { return at + exact_log1mexp(-at); }, [](Exact at) { return -1 / std::expm1(-at); });
}

TEST_CASE("The logarithm of one plus exponentials is right at both ends") {
  ON_A_VECTOR_IN_EVERY_MODE();
  constexpr Exact ln2 = std::numbers::ln2_v<Exact>;
  check_spellings(
      x, Side::Both, {log(1 + sum(exp(stack({x, x})), {.axis = 0})), log(1 + exp(x) + exp(x)), log1p(exp(x) + exp(x))},
      [](Exact at) { return exact_softplus(at + ln2); }, [](Exact at) { return exact_sigmoid(at + ln2); });
  check_spellings(x, Side::Both,
                  {log(exp(x) + exp(0 * x - HUGE_VAL) + 1), -log((0 * x + 1) / (1 + exp(x))), log(1 + flatten(exp(x))),
                   -log(-sigmoid(x) + 1), -log1p(-flatten(sigmoid(x)))},
                  exact_softplus, exact_sigmoid);
  check_spellings(
      x, Side::Both, {log(log(1 + exp(x)))}, [](Exact at) { return at < -100 ? at : std::log(exact_softplus(at)); },
      [](Exact at) { return at < -100 ? 1 : exact_sigmoid(at) / exact_softplus(at); });
}

TEST_CASE("The logarithms of a mean of exponentials and of a Gumbel tail are right at both ends") {
  ON_A_VECTOR_IN_EVERY_MODE();
  check_spellings(
      x, Side::Both, {log(mean(exp(stack({x, x, x})), {.axis = 0}))}, [](Exact at) { return at; },
      [](Exact) { return 1; });
  check_spellings(
      x, Side::Both, {log(1 - exp(-exp(x)))}, [](Exact at) { return at < -100 ? at : exact_log1mexp(-std::exp(at)); },
      [](Exact at) { return std::abs(at) > 100 ? at < 0 : std::exp(at) / std::expm1(std::exp(at)); });
}

TEST_CASE("Hyperbolic functions and their slopes are right at both ends") {
  ON_A_VECTOR_IN_EVERY_MODE();
  const auto log_cosh = [](Exact at) {
    return std::abs(at) > 100 ? std::abs(at) - std::log(2.0L) : std::log1p(2 * std::pow(std::sinh(at / 2), 2));
  };
  const auto exact_tanh = [](Exact at) { return std::tanh(at); };
  check_spellings(x, Side::Both, {log(cosh(x)), log(1 - square(tanh(x))) / -2, log(1 - pow(tanh(x), 2)) / -2}, log_cosh,
                  exact_tanh);
  check_spellings(
      x, Side::Both, {log(1 + tanh(x)), log(1 - tanh(-x)), log1p(-tanh(-x))},
      [](Exact at) { return at > -1 ? std::log1p(std::tanh(at)) : std::log(2.0L) - exact_softplus(-2 * at); },
      [](Exact at) { return 2 * exact_sigmoid(-2 * at); });
  check_spellings(x, Side::Both, {tanh(x), grad(sum(log(cosh(x))), x)}, exact_tanh,
                  [](Exact at) { return std::pow(std::cosh(at), -2); });
  check_spellings(
      x, Side::Both, {asinh(x)}, [](Exact at) { return std::asinh(at); },
      [](Exact at) { return 1 / std::hypot(at, 1.0L); });
}

TEST_CASE("erfcx and the logarithm of erfc are right at both ends") {
  ON_A_VECTOR_IN_EVERY_MODE();
  check_spellings(x, Side::Both, {log(erfc(x)), log(1 - erf(x)), log1p(-erf(x)), log(1 + erf(-x))}, exact_log_erfc,
                  log_erfc_slope);
  check_spellings(
      x, Side::Both, {log(0.5 * erfc(x)), log(erfc(x) / 2)},
      [](Exact at) { return at < 0 ? std::log1p(-std::erfc(-at) / 2) : exact_log_erfc(at) - std::log(2.0L); },
      log_erfc_slope);
  check_spellings(x, Side::Both, {erfcx(x)}, exact_erfcx, [](Exact at) {
    return 2 * (at < 7 ? at * exact_erfcx(at) - inv_sqrtpi_v<Exact> : -inv_sqrtpi_v<Exact> * erfc_deficit(at));
  });
}

TEST_CASE("Second derivatives of these forms are right far out") {
  IN_EVERY_MODE();
  const Variable x = dvector("x");
  const auto curvature = [&](const Variable& y) { return grad(sum(grad(sum(y), x)), x); };
  const double root_pi = std::sqrt(std::numbers::pi);
  check_values({{x, doubles({1e10, 1e100})}}, {{curvature(erfcx(x)), doubles({2e-30 / root_pi, 2e-300 / root_pi})},
                                               {curvature(log(erfc(x))), doubles({-2, -2})},
                                               {curvature(log(erfc(-x))), doubles({0, 0})},
                                               {curvature(log(1 - exp(-x))), doubles({0, 0})},
                                               {curvature(log(1 - exp(-1 / x))), doubles({1e-20 - 1e-30, 1e-200})}});
  verify_grad([](const Variables& at) { return grad(sum(erfcx(at[0]) + log(erfc(at[0]))), at[0]); },
              {doubles({-1, 0.3, 1.9, 2.1, 5, 30})});
}

TEST_CASE("These forms keep the formulas' limits and NaNs") {
  IN_EVERY_MODE();
  const Variable x = dvector("x");
  constexpr double nan = not_a_number;
  check_values({{x, doubles({-infinity, -0.0, 0, infinity, nan})}},
               {{log(1 - exp(x)), doubles({0, -infinity, -infinity, nan, nan})},
                {grad(sum(log1mexp(x)), x)[slice(0, 3)], doubles({0, -infinity, -infinity})},
                {log(exp(x) - 1), doubles({nan, -infinity, -infinity, infinity, nan})},
                {log(cosh(x)), doubles({infinity, 0, 0, infinity, nan})},
                {log(erfc(x)), doubles({std::numbers::ln2, 0, 0, -infinity, nan})},
                {erfcx(x), doubles({infinity, 1, 1, 0, nan})}});
}

TEST_CASE("The complement of a softmax, and its logarithm, are right for likely and unlikely classes") {
  ON_A_VECTOR_IN_EVERY_MODE();
  // Between two classes a softmax is a sigmoid.
  const Variable logits = stack({x, 0 * x}), p = softmax(logits, {0}), by_hand = exp(logits) / sum(exp(logits), {0});
  check_spellings(x, Side::Both,
                  {-log(1 - p)[0], -log(1 - p[0]), -log1p(-p)[0], -log1p(-p[0]), -log(1 - by_hand)[0],
                   -log1mexp(log_softmax(logits, {0}))[0], binary_crossentropy(p, zeros_like(p))[0]},
                  exact_softplus, exact_sigmoid);
  check_spellings(x, Side::Both, {(1 - p)[1], 1 - p[1]}, exact_sigmoid,
                  [](Exact at) { return exact_sigmoid(at) * exact_sigmoid(-at); });
}

TEST_CASE("The logarithm of a softmax's complement takes ties, impossible classes and a single class") {
  IN_EVERY_MODE();
  const Variable m = dmatrix("m"), y = log(1 - softmax(m));
  constexpr double ln2 = std::numbers::ln2;
  check_values({{m, array({{0.0, 2000.0, 0.0}, {5.0, 5.0, -infinity}})}},
               {{y, array({{0.0, ln2 - 2000, 0.0}, {-ln2, -ln2, 0.0}})},
                {grad(y(0, 1) + y(1, 0), m), array({{0.5, -1.0, 0.5}, {-0.5, 0.5, 0.0}})},
                {log(1 - softmax(m(0, slice(0, 1)))), doubles({-infinity})}});
}

TEST_CASE("The logarithm of a determinant is finite where the determinant overflows or underflows") {
  IN_EVERY_MODE();
  const Variable a = fmatrix("a"), y = log(det(a));
  for (const double size : {0x1p-100, 1.0, 0x1p100}) {
    const auto want = static_cast<float>(2 * std::log(size) + std::log(4.0));
    check_values({{a, floats({3 * size, size, 2 * size, 2 * size}).reshape({2, 2})}},
                 {{y, want},
                  {flatten(grad(y, a)), floats({0.5 / size, -0.5 / size, -0.25 / size, 0.75 / size})},
                  {Rop(y, a, a), 2.F},
                  {log(det(a[slice(none, none, -1)])), floats({not_a_number}).reshape({})},
                  {log(abs(det(a[slice(none, none, -1)]))), want}});
  }
}

TEST_CASE("A singular matrix is no error to the logarithm of a determinant, and spoils no other in its batch") {
  IN_EVERY_MODE();
  const Variable a = dtensor3("a"), y = log(det(a)), slopes = grad(sum(y), a);
  check_values({{a, doubles({1, 2, 2, 4, 2, 0, 0, 4}).reshape({2, 2, 2})}},
               {{y, doubles({-infinity, std::log(8.0)})},
                {any(isfinite(slopes[0])), false},
                {flatten(slopes[1]), doubles({0.5, 0, 0, 0.25})},
                {flatten(grad(sum(where(isfinite(y), y, 0)), a)), doubles({0, 0, 0, 0, 0.5, 0, 0, 0.25})}});
}

}  // namespace
}  // namespace kroton::testing
