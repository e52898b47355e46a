// The generated math library against <cmath> in long double, with and without fused multiply-add.

#include <kroton/kroton.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <iterator>
#include <limits>
#include <numbers>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "support/catch.h"

namespace kroton {
namespace {

using Exact = long double;
template <class T>
using Limits = std::numeric_limits<T>;

constexpr Exact pi = std::numbers::pi_v<Exact>;
constexpr double promised_ulps = 4;

/// Runs the rest of a test once for this CPU and once for the oldest x86-64, which has no FMA and cannot round.
class EachCpu {
 public:
  EachCpu() : before_(std::exchange(config().cpu, GENERATE(as<std::string>(), "native", "x86-64"))) {}
  EachCpu(const EachCpu&) = delete;
  EachCpu& operator=(const EachCpu&) = delete;
  ~EachCpu() { config().cpu = before_; }

 private:
  std::string before_;
};

/// Arguments for a function of two variables. One of a single variable ignores `y`.
template <class T>
struct Points {
  Points() = default;
  Points(std::vector<T> values) : x(std::move(values)), y(x.size()) {}

  void add(Exact first, Exact second) {
    x.push_back(static_cast<T>(first));
    y.push_back(static_cast<T>(second));
  }

  std::vector<T> x;
  std::vector<T> y;
};

struct MathFunction {
  std::string name;
  std::function<Variable(const Variable&, const Variable&)> build;
  std::function<Exact(Exact, Exact)> exact;
};

MathFunction unary(std::string name, Variable (*build)(const Operand&), Exact (*exact)(Exact)) {
  return {std::move(name), [=](const Variable& x, const Variable&) { return build(x); },
          [=](Exact x, Exact) { return exact(x); }};
}

MathFunction binary(std::string name, Variable (*build)(const Operand&, const Operand&), Exact (*exact)(Exact, Exact)) {
  return {std::move(name), build, exact};
}

/// The error in units of the last place of `want`, or of `least_scale` if that is larger. It is infinite for a wrong
/// infinity, NaN or sign of zero.
template <class T>
Exact ulps(T got, Exact want, Exact least_scale) {
  const auto matches = [](bool right) { return right ? 0 : Limits<Exact>::infinity(); };
  if (std::isnan(want) || std::isnan(got)) return matches(std::isnan(want) && std::isnan(got));
  if (std::isinf(static_cast<T>(want))) return matches(got == static_cast<T>(want));
  if (got == 0 && std::abs(want) < Limits<T>::min()) return matches(std::signbit(got) == std::signbit(want));
  if (want == 0) return matches(false);
  const Exact scale = std::max({std::abs(want), least_scale, Exact{Limits<T>::min()}});
  return std::abs(got - want) / std::ldexp(Exact{Limits<T>::epsilon()}, std::ilogb(scale));
}

template <class T>
void check_within(double bound, const MathFunction& tested, const Points<T>& points, Exact least_scale = 0,
                  Mode mode = Mode::FastRun) {
  const Variable x = vector("x", dtype_of<T>);
  const Variable y = vector("y", dtype_of<T>);
  const Function compiled = function({x, y}, tested.build(x, y), {.on_unused_input = Policy::Ignore, .mode = mode});
  const Outputs outputs = compiled(points.x, points.y);
  const std::vector<T> results = outputs[0].to_vector<T>();
  REQUIRE(results.size() == points.x.size());

  std::vector<Exact> errors;
  for (std::size_t i = 0; i < results.size(); ++i) {
    errors.push_back(ulps(results[i], tested.exact(points.x[i], points.y[i]), least_scale));
  }
  const auto worst = std::ranges::max_element(errors) - errors.begin();
  INFO(tested.name << " in " << dtype_of<T> << " for " << config().cpu << " gives " << std::hexfloat << results[worst]
                   << " at x = " << points.x[worst] << ", y = " << points.y[worst]);
  CHECK(errors[worst] <= bound);
}

/// Each value with both signs.
template <class T>
std::vector<T> mirrored(std::vector<T> values) {
  for (std::size_t i = 0, count = values.size(); i < count; ++i) values.push_back(-values[i]);
  return values;
}

template <class T>
std::vector<T> special_values() {
  using L = Limits<T>;
  return mirrored<T>({0, L::denorm_min(), L::min(), 0.5, 1, 2, 3, 1 / L::epsilon() + 1, 2 / L::epsilon(), L::max(),
                      L::infinity(), L::quiet_NaN()});
}

/// Where results overflow, underflow or vanish, and where the routines change their formula.
template <class T>
std::vector<Exact> landmarks() {
  using L = Limits<T>;
  const Exact overflow = std::log(Exact{L::max()});
  return {std::sqrt(0.5L),
          std::sqrt(2.0L),
          0.5,
          1,
          2,
          3,
          4,
          6,
          0x1p17,
          0x1p20,
          0x1p28,
          L::min(),
          L::max(),
          overflow,
          overflow + std::log(2.0L),
          -std::log(Exact{L::min()}),
          L::max_exponent,
          1 - L::min_exponent};
}

template <class T>
std::vector<T> sweep(unsigned seed = 1) {
  using L = Limits<T>;
  std::mt19937_64 random(seed);
  const auto uniform = [&](Exact low, Exact high) { return std::uniform_real_distribution(low, high)(random); };
  std::vector<T> values;
  const auto add = [&](Exact value) { values.push_back(static_cast<T>(value)); };

  for (int i = 0; i < 1000; ++i) {
    add(std::exp2(uniform(L::min_exponent - L::digits, L::max_exponent)));
    add(std::exp2(uniform(-32, 32)));
    for (const int high : {1, 4, 30, L::max_exponent}) add(uniform(0, high));
    add(std::floor(std::exp2(uniform(0, 24))) * pi / 2);
  }
  for (const Exact landmark : landmarks<T>()) {
    for (int steps = -4; steps <= 4; ++steps) add(landmark * (1 + steps * Exact{L::epsilon()} / 2));
    for (int i = 0; i < 50; ++i) add(landmark * (1 + uniform(-1, 1) * std::exp2(uniform(-L::digits, 0))));
  }
  // The float32 and the float64 that lie closest to a multiple of pi / 2.
  add(std::ldexp(16367173.0L, 72));
  add(std::ldexp(6381956970095103.0L, 797));

  values = mirrored(values);
  std::ranges::copy(special_values<T>(), std::back_inserter(values));
  // Mixed, so that lanes that take a rare path lie beside lanes that do not.
  std::ranges::shuffle(values, random);
  return values;
}

template <class T>
std::vector<T> sweep_where(bool (*keep)(T)) {
  std::vector<T> values = sweep<T>();
  std::erase_if(values, std::not_fn(keep));
  return values;
}

template <class T>
Points<T> sweep_of_pairs() {
  Points<T> points(sweep<T>(1));
  points.y = sweep<T>(2);
  for (const T x : special_values<T>()) {
    for (const T y : special_values<T>()) points.add(x, y);
  }
  return points;
}

Exact exact_sigmoid(Exact x) { return 1 / (1 + std::exp(-x)); }
Exact exact_softplus(Exact x) { return x > 100 ? x : std::log1p(std::exp(x)); }

Exact exact_log1mexp(Exact x) { return x > -1 ? std::log(-std::expm1(x)) : std::log1p(-std::exp(x)); }

/// The square is taken in two parts, so that the exponential does not magnify its rounding error.
Exact exact_erfcx(Exact x) {
  if (x < -100) return Limits<Exact>::infinity();
  if (!(x > 100)) return std::exp(x * x) * std::exp(std::fma(x, x, -(x * x))) * std::erfc(x);
  Exact series = 1;
  for (int k = 8; k > 0; --k) series = 1 - series * (k - 0.5L) / (x * x);
  return series / (x * std::sqrt(pi));
}

/// By bisection. The root lies between |x| / 2 and 8 |x|.
Exact exact_erfinv(Exact x) {
  const Exact a = std::abs(x);
  if (!(a < 1)) return a == 1 ? x * Limits<Exact>::infinity() : Limits<Exact>::quiet_NaN();
  Exact low = a / 2;
  Exact high = 8 * a;
  for (int step = 0; step < 64; ++step) {
    const Exact middle = (low + high) / 2;
    const bool is_below = a < 0.5 ? std::erf(middle) < a : std::erfc(middle) > 1 - a;
    (is_below ? low : high) = middle;
  }
  return std::copysign(low, x);
}

Exact exact_mod(Exact x, Exact y) {
  const Exact remainder = std::fmod(x, y);
  return std::copysign(remainder != 0 && (remainder < 0) != (y < 0) ? remainder + y : remainder, y);
}

/// digamma(x) ~ log(x) - the sum of coefficient / x^power.
constexpr std::array<std::pair<int, Exact>, 6> digamma_series{
    {{1, 1 / 2.0L}, {2, 1 / 12.0L}, {4, -1 / 120.0L}, {6, 1 / 252.0L}, {8, -1 / 240.0L}, {10, 1 / 132.0L}}};
constexpr int recurrence_steps = 40;
constexpr double digamma_root = 1.4616321449683622;

/// As digamma(x) - digamma(root), term by term, so that nothing cancels near the root.
Exact exact_digamma(Exact x) {
  if (x < 0)
    return x == std::rint(x) ? Limits<Exact>::quiet_NaN()
                             : exact_digamma(1 - x) - pi / std::tan(pi * std::remainder(x, 1));
  if (x == 0 || std::isinf(x)) return x == 0 ? -1 / x : x;
  constexpr Exact root_error = 9.5499954299656977e-17L;
  const Exact distance = (x - digamma_root) - root_error;
  const Exact start = digamma_root + root_error + recurrence_steps;
  const Exact growth = std::log1p(distance / start);
  Exact sum = growth;
  for (const auto& [power, coefficient] : digamma_series)
    sum -= coefficient * std::expm1(-power * growth) / std::pow(start, power);
  for (int k = recurrence_steps - 1; k >= 0; --k) sum += distance / ((x + k) * (digamma_root + root_error + k));
  return sum;
}

/// The recurrence and the series of digamma, differentiated, for x > -20.
Exact exact_polygamma(int order, Exact x) {
  const auto derivative_of_power = [&](int power, Exact at, int times) {
    Exact value = std::pow(at, -power - times);
    for (int i = 0; i < times; ++i) value *= -power - i;
    return value;
  };
  constexpr int steps = 2 * recurrence_steps;
  Exact sum = derivative_of_power(1, x + steps, order - 1);
  for (const auto& [power, coefficient] : digamma_series)
    sum -= coefficient * derivative_of_power(power, x + steps, order);
  for (int k = steps - 1; k >= 0; --k) sum -= derivative_of_power(1, x + k, order);
  return sum;
}

TEMPLATE_TEST_CASE("functions of one argument are within 4 ULP from denormals to overflow", "", float, double) {
  const EachCpu cpu;
  const Points<TestType> points = sweep<TestType>();
  for (const MathFunction& tested : {
           unary("exp", exp, std::exp),
           unary("exp2", exp2, std::exp2),
           unary("expm1", expm1, std::expm1),
           unary("sigmoid", sigmoid, exact_sigmoid),
           unary("softplus", softplus, exact_softplus),
           unary("log", log, std::log),
           unary("log2", log2, std::log2),
           unary("log10", log10, std::log10),
           unary("log1p", log1p, std::log1p),
           unary("log1mexp", log1mexp, exact_log1mexp),
           unary("cbrt", cbrt, std::cbrt),
           unary("sin", sin, std::sin),
           unary("cos", cos, std::cos),
           unary("tan", tan, std::tan),
           unary("asin", asin, std::asin),
           unary("acos", acos, std::acos),
           unary("atan", atan, std::atan),
           unary("sinh", sinh, std::sinh),
           unary("cosh", cosh, std::cosh),
           unary("tanh", tanh, std::tanh),
           unary("asinh", asinh, std::asinh),
           unary("acosh", acosh, std::acosh),
           unary("atanh", atanh, std::atanh),
           unary("erf", erf, std::erf),
           unary("erfc", erfc, std::erfc),
           unary("erfcx", erfcx, exact_erfcx),
       }) {
    check_within(promised_ulps, tested, points);
  }
}

TEMPLATE_TEST_CASE("erfinv is within 4 ULP up to the last float below 1, and its reference within 1", "", float,
                   double) {
  const EachCpu cpu;
  Points<TestType> points = sweep<TestType>();
  std::mt19937_64 random(4);
  std::uniform_real_distribution<Exact> exponent(-Limits<TestType>::digits, 0);
  for (int i = 0; i < 3000; ++i) points.add((i % 2 == 0 ? 1 : -1) * (1 - std::exp2(exponent(random))), 0);
  check_within(promised_ulps, unary("erfinv", erfinv, exact_erfinv), points);
  check_within(1, unary("erfinv", erfinv, exact_erfinv), points, 0, Mode::FastCompile);
}

TEMPLATE_TEST_CASE("pow and atan2 are within 4 ULP", "", float, double) {
  const EachCpu cpu;
  Points<TestType> points = sweep_of_pairs<TestType>();
  check_within(promised_ulps, binary("atan2", atan2, std::atan2), points);

  // Exponents that keep the result in range, which random pairs seldom do. A negative base gets a whole one.
  std::mt19937_64 random(3);
  std::uniform_real_distribution<Exact> result_exponent(Limits<TestType>::min_exponent, Limits<TestType>::max_exponent);
  for (const Exact x : sweep<TestType>()) {
    const Exact y = result_exponent(random) / std::log2(std::abs(x));
    points.add(x, x < 0 ? std::rint(y) : y);
  }
  // The usual exponents, for which float32 has a method of its own. It errs most where the base is near sqrt(2).
  std::uniform_real_distribution<Exact> usual_base(0, 3), usual_exponent(-33, 33);
  for (int i = 0; i < 30'000; ++i) points.add(usual_base(random), usual_exponent(random));
  check_within(promised_ulps, binary("pow", pow, std::pow), points);
}

TEST_CASE("a power has the same bits where one base meets many exponents") {
  const EachCpu cpu;
  const DType dtype = GENERATE(DType::Float32, DType::Float64);
  const double inf = Limits<double>::infinity();
  const Tensor values = array({-inf, -2.5, -1.0, -0.0, 0.0, 1e-40, 0.3, 1.0, 2.0, 3.0, 77.7, inf}).astype(dtype);
  const Variable x = shared(values), bases = x(slice(), newaxis);
  const Tensor each_base = broadcast_to(bases, {12, 12}).eval();
  const Variable wanted = pow(shared(each_base), x);
  for (const auto& [got, want] : {std::pair(pow(bases, x), wanted), std::pair(pow(77.7, x), wanted[10])}) {
    const auto results = function({}, {got, want}, {.mode = Mode::FastRun})();
    CHECK(std::ranges::equal(results[0].bytes(), results[1].bytes()));
  }
}

TEMPLATE_TEST_CASE("an exponent n of an integer dtype costs at most n ULP, and a large one at most 4", "", float,
                   double) {
  const EachCpu cpu;
  const MathFunction whole_pow{"pow",
                               [](const Variable& x, const Variable& n) { return pow(x, cast(n, DType::Int16)); },
                               [](Exact x, Exact n) { return std::pow(x, n); }};
  for (const int n : {-64, -63, -7, -1, 0, 1, 2, 13, 63, 64, 255, -255, 256, 1001}) {
    Points<TestType> points;
    for (const Exact x : sweep<TestType>()) points.add(x, n);
    for (int i = -3000; i < 3000; ++i) points.add(i / Exact{999}, n);
    const int limit = std::is_same_v<TestType, float> ? 64 : 256;
    check_within(std::abs(n) < limit ? std::max<double>(std::abs(n), promised_ulps) : promised_ulps, whole_pow, points);
  }
}

TEMPLATE_TEST_CASE("exact powers and their logarithms come out exactly", "", float, double) {
  using L = Limits<TestType>;
  const EachCpu cpu;
  Points<TestType> exponents;
  Points<TestType> powers_of_two;
  for (int n = L::min_exponent - 1; n < L::max_exponent; ++n) {
    exponents.add(n, 0);
    powers_of_two.add(std::exp2(n), 0);
  }
  check_within(0, unary("exp2", exp2, std::exp2), exponents);
  check_within(0, unary("log2", log2, std::log2), powers_of_two);

  Points<TestType> roots;
  Points<TestType> powers_of_ten;
  for (int base = 2; base < 100; ++base) {
    for (int n = 0; std::pow(base, n) < std::exp2(L::digits); ++n) {
      roots.add(base, n);
      if (base == 10) powers_of_ten.add(std::pow(base, n), 0);
    }
  }
  for (int base = 3000; base < 4096; ++base) roots.add(base, 1 + base % 2);
  check_within(0, binary("pow", pow, std::pow), roots);
  check_within(0, unary("log10", log10, [](Exact x) { return std::rint(std::log10(x)); }), powers_of_ten);
}

TEMPLATE_TEST_CASE("cubes have exact roots", "", float, double) {
  const EachCpu cpu;
  Points<TestType> cubes;
  for (int root = -255; root <= 255; ++root) cubes.add(root * root * root, 0);
  const MathFunction tested = unary("cbrt", cbrt, [](Exact x) { return std::rint(std::cbrt(x)); });
  for (const Mode mode : {Mode::FastRun, Mode::FastCompile}) check_within(0, tested, cubes, 0, mode);
}

TEMPLATE_TEST_CASE("remainders and round make no error of their own", "", float, double) {
  const EachCpu cpu;
  const Points<TestType> points = sweep_of_pairs<TestType>();
  check_within(0, unary("round", round, std::round), points);
  check_within(0, binary("fmod", fmod, std::fmod), points);
  check_within(0.5, binary("mod", mod, exact_mod), points);
}

TEMPLATE_TEST_CASE("lgamma and digamma are within 4 ULP for positive arguments, at their roots too", "", float,
                   double) {
  const EachCpu cpu;
  Points<TestType> points = sweep_where<TestType>([](TestType x) { return !(x < 0); });
  for (int bit = 1; bit <= Limits<TestType>::digits; ++bit) {
    for (const int side : {-1, 1}) points.add(digamma_root + std::ldexp(side, -bit), 0);
  }
  check_within(promised_ulps, unary("lgamma", lgamma, std::lgamma), points);
  check_within(promised_ulps, unary("digamma", digamma, exact_digamma), points);
}

TEMPLATE_TEST_CASE("lgamma and digamma reflect with the error of their largest term", "", float, double) {
  const EachCpu cpu;
  const Points<TestType> points = sweep_where<TestType>([](TestType x) { return x < 0; });
  // Where the terms of the reflection formulas cancel, neither exceeds this.
  constexpr Exact largest_term = 32;
  check_within(promised_ulps, unary("lgamma", lgamma, std::lgamma), points, largest_term);
  check_within(promised_ulps, unary("digamma", digamma, exact_digamma), points, largest_term);
}

TEMPLATE_TEST_CASE("the derivatives of digamma lose at most half an ULP with each order", "", float, double) {
  const EachCpu cpu;
  const int order = GENERATE(1, 2, 5);
  const auto differentiate = [=](const Variable& x, const Variable&) {
    Variable derivative = digamma(x);
    for (int i = 0; i < order; ++i) derivative = grad(sum(derivative), x);
    return derivative;
  };
  std::vector<TestType> values = sweep_where<TestType>([](TestType x) { return x > -20 && x < 1e6; });
  values.resize(1000);
  // Even orders have roots among the negative numbers, and every order has poles there.
  std::erase_if(values, [&](TestType x) { return x <= 0 && (order % 2 == 0 || x == std::rint(x)); });
  const auto exact = [=](Exact x, Exact) { return exact_polygamma(order, x); };
  check_within<TestType>(promised_ulps + order / 2.0, {"polygamma " + std::to_string(order), differentiate, exact},
                         values);
}

}  // namespace
}  // namespace kroton
