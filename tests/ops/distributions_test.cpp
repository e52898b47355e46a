// Each distribution against its distribution function in Boost.Math, and the gradients of its draws.

#include <boost/math/special_functions/beta.hpp>
#include <boost/math/special_functions/gamma.hpp>
#include <numbers>

#include "support/files_of_functions.h"

namespace kroton::testing {
namespace {

using V = const Variable&;
using Cdf = std::function<double(double)>;

constexpr std::int64_t draw_count = 40'000;

/// The test of Kolmogorov and Smirnov, at 200 of the draws. Right draws fail it once in 100,000 times.
void check_fit(const Tensor& drawn, const Cdf& cdf, Location where = Location::current()) {
  std::vector<double> sorted = drawn.to_vector<double>();
  std::ranges::sort(sorted);
  const auto count = static_cast<double>(sorted.size());
  double worst = 0;
  for (std::size_t i = 0; i < sorted.size(); i += sorted.size() / 200) {
    const auto rank = static_cast<double>(std::ranges::upper_bound(sorted, sorted[i]) - sorted.begin());
    const double gap = std::abs(cdf(sorted[i]) - rank / count);
    worst = gap <= worst ? worst : gap;
  }
  INFO(place(where));
  CHECK(worst * std::sqrt(count) < 2.5);
}

/// The share of the standard normal that lies above x, over that above `from`.
double normal_tail_ratio(long double x, long double from) {
  return static_cast<double>(std::erfc(x / std::numbers::sqrt2) / std::erfc(from / std::numbers::sqrt2));
}

struct Draws {
  Function of(V draw) const { return function({a, b}, draw, {.on_unused_input = Policy::Ignore}); }

  RandomStreams random{5};
  Variable a = dscalar("a");
  Variable b = dscalar("b");
};

TEST_CASE_METHOD(Draws, "Exponential, gamma and beta draws fit, from tiny parameters to huge") {
  const Function exponential = of(random.exponential({draw_count}, a)), gamma = of(random.gamma({draw_count}, a, b)),
                 beta = of(random.beta({draw_count}, a, b));
  for (const double first : {0.02, 0.5, 1.0, 1.5, 30.0, 1e7}) {
    CAPTURE(first);
    check_fit(exponential(first, 0.0)[0], [&](double x) { return -std::expm1(-x / first); });
    check_fit(gamma(first, 3.0)[0], [&](double x) { return boost::math::gamma_p(first, x / 3); });
    for (const double second : {0.6, 4.0, 1e5})
      check_fit(beta(first, second)[0], [&](double x) { return boost::math::ibeta(first, second, x); });
  }
}

TEST_CASE_METHOD(Draws, "Poisson and binomial draws fit, on both sides of each change of method") {
  const Function poisson = of(random.poisson({draw_count}, a)),
                 binomial = of(random.binomial({draw_count}, cast(a, DType::Int64), b));
  for (const double mean : {1e-3, 0.7, 9.9, 10.1, 29.0, 31.0, 500.0, 1e9}) {
    CAPTURE(mean);
    check_fit(poisson(mean, 0.0)[0], [&](double k) { return boost::math::gamma_q(k + 1, mean); });
  }
  for (const double trials : {1.0, 19.0, 64.0, 1e3, 1e9}) {
    for (const double p : {2e-9, 0.011, 0.3, 0.5, 0.98}) {
      CAPTURE(trials, p);
      check_fit(binomial(trials, p)[0],
                [&](double k) { return k == trials ? 1 : boost::math::ibetac(k + 1, trials - k, p); });
    }
  }
  CHECK(poisson(0.0, 0.0)[0] == Tensor::zeros({draw_count}, DType::Int64));
  CHECK(binomial(0.0, 0.5)[0] == binomial(7.0, 0.0)[0]);
  CHECK(min(constant(binomial(7.0, 1.0)[0])).eval().item<int>() == 7);
}

TEST_CASE_METHOD(Draws, "A truncated normal fits, in the far tails too") {
  const Function truncated = of(random.truncated_normal({draw_count}, a, b));
  for (const auto& bounds : {std::pair(-1.0, 2.0), {-infinity, infinity}, {0, infinity}, {40, infinity}, {8, 8.001}}) {
    CAPTURE(bounds.first, bounds.second);
    const auto cdf = [&](double x) {
      return (1 - normal_tail_ratio(x, bounds.first)) / (1 - normal_tail_ratio(bounds.second, bounds.first));
    };
    check_fit(truncated(bounds.first, bounds.second)[0], cdf);
    check_fit((-constant(truncated(-bounds.second, -bounds.first)[0])).eval(), cdf);
  }
}

TEST_CASE_METHOD(Draws, "Dirichlet and multivariate normal draws fit along several directions") {
  for (const double scale : {0.2, 1.0, 300.0}) {
    const Variable shares = constant(random.dirichlet({draw_count}, scale * constant(doubles({1, 2, 5}))).eval());
    check_fit(shares(slice(), 0).eval(), [&](double x) { return boost::math::ibeta(scale, 7 * scale, x); });
    check_fit((shares(slice(), 0) + shares(slice(), 1)).eval(),
              [&](double x) { return boost::math::ibeta(3 * scale, 5 * scale, std::min(x, 1.0)); });
  }
  const Variable mean = doubles({1, -2}), covariance = array({{4., -1.8}, {-1.8, 1.}});
  const Variable points = random.multivariate_normal({draw_count}, mean, covariance);
  for (V along : Variables{doubles({1, 0}), doubles({0, 1}), doubles({1, 2})}) {
    const Variable standard = dot(points - mean, along) / sqrt(dot(along, dot(covariance, along)));
    check_fit(standard.eval(), [](double x) { return 1 - normal_tail_ratio(x, -infinity); });
  }
}

TEST_CASE_METHOD(Draws, "The gradient of a mean is the analytic one, within five standard errors") {
  // Each draw has its own copy of the parameters, so that the spread of the gradients is known.
  const Variable as = a + zeros({draw_count}, DType::Float64), bs = b + zeros({draw_count}, DType::Float64);
  const auto density = [](V x) { return exp(-x * x / 2) / std::sqrt(2 * std::numbers::pi); };
  const Variable covariances = reshape(stack({as, 0 * as, 0 * as, bs}, {1}), {draw_count, 2, 2});
  const std::vector<std::pair<Variable, Variable>> draws_and_means{
      {random.exponential({draw_count}, as * bs), a * b},
      {random.gamma({draw_count}, as, bs), a * b},
      {random.beta({draw_count}, as, bs), a / (a + b)},
      {random.dirichlet({draw_count}, stack({as, bs, as}, {1}))(slice(), 1), b / (2 * a + b)},
      {random.truncated_normal({draw_count}, -as, bs), (density(a) - density(b)) / (ndtr(b) - ndtr(-a))},
      {sum(square(random.multivariate_normal({draw_count}, stack({as, as}, {1}), covariances)), {1}),
       2 * a * a + a + b}};
  for (const auto& [draw, exact] : draws_and_means) {
    const Variable slopes = stack(grad(sum(draw), Variables{as, bs})), wanted = stack(grad(exact, Variables{a, b}));
    const Variable error = abs(mean(slopes, {1}) - wanted) / sqrt(var(slopes, {1}) / draw_count + 1e-20);
    const Function f = of(max(error));
    for (const auto& [first, second] : {std::pair(0.1, 0.4), {2.5, 1.0}, {300.0, 2.0}}) {
      CAPTURE(pp(exact), first, second);
      CHECK(f(first, second)[0].item<double>() < 5);
    }
  }
}

TEST_CASE("A seed gives the same draws in every mode, and after saving or exporting") {
  const Variable a = dvector("a");
  const auto drawn = [&](Mode mode) {
    RandomStreams random(2);
    return function({a}, {random.gamma({50, 3}, a), random.poisson({50, 3}, a), random.binomial({50, 3}, 90, a / 50)},
                    {.mode = mode});
  };
  const std::vector given{doubles({0.3, 4, 40})};
  const Outputs wanted = drawn(Mode::FastCompile).call(given);
  const ScratchFolder folder;
  save_function(folder / "draws", drawn(Mode::FastRun));
  for (const Outputs& got :
       {drawn(Mode::FastRun).call(given), drawn(Mode::Debug).call(given), load_function(folder / "draws").call(given),
        ExportedFunction(drawn(Mode::FastRun), {}).call(given)}) {
    for (std::size_t i = 0; i < got.size(); ++i) check_near(got[i], wanted[i], 1e-13);
  }
}

TEST_CASE("A parameter out of range is an error that names the draw") {
  IN_EVERY_MODE();
  RandomStreams random(1);
  const Variable bad = shared(Tensor(GENERATE(-1.0, not_a_number)));
  CHECK_ERROR_HERE(random.exponential({2}, bad).eval(), ValueError, "exponential");
  CHECK_ERROR_HERE(random.gamma({2}, bad).eval(), ValueError, "gamma");
  CHECK_ERROR_HERE(random.beta({2}, 1, bad).eval(), ValueError, "beta");
  CHECK_ERROR_HERE(random.poisson({2}, bad).eval(), ValueError, "poisson");
  CHECK_ERROR_HERE(random.binomial({2}, 3, bad).eval(), ValueError, "binomial");
  CHECK_ERROR_HERE(random.truncated_normal({2}, 0, bad).eval(), ValueError, "truncated_normal");
  CHECK_ERROR_HERE(random.dirichlet({2}, stack({bad, bad})).eval(), ValueError, "dirichlet");
  check_type(random.gamma({2}, fscalar()), "float32[2]");
}

TEST_CASE("Draws of small shapes stay inside their range, so that their logarithms are finite") {
  RandomStreams random(3);
  for (const DType dtype : {DType::Float32, DType::Float64}) {
    const Variable small = cast(0.005, dtype);
    const Variable fractions =
        concatenate({random.beta({2000}, small, small), flatten(random.dirichlet({2000}, stack({small, small})))});
    CHECK(all(random.gamma({2000}, small) > 0).eval() == Tensor(true));
    CHECK(all(fractions > 0 && fractions < 1).eval() == Tensor(true));
  }
}

}  // namespace
}  // namespace kroton::testing
