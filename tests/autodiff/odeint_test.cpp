// `odeint` against closed forms, and against SciPy 1.18's `solve_ivp` with rtol=1e-13 and atol=1e-18.

#include "support/files_of_functions.h"

namespace kroton::testing {
namespace {

using V = const Variable&;
using enum OdeMethod;

/// The tolerance is for each step. The errors of the steps add up, and the equation may magnify them.
void check_solution(const Dynamics& f, const Tensor& initial, const Tensor& times, OdeMethod method,
                    const Tensor& wanted, double absolute_share = 1) {
  for (const double tolerance : {1e-5, 1e-9}) {
    CAPTURE(tolerance);
    const double atol = tolerance * absolute_share;
    const Variable found = odeint(f, initial, times, {.method = method, .rtol = tolerance, .atol = atol});
    const Variable ratios = abs(found[slice(1, none)] - wanted) / (atol + tolerance * abs(constant(wanted)));
    CHECK(max(ratios).eval().item<double>() < 100);
  }
}

TEST_CASE("Lotka-Volterra agrees with SciPy") {
  const auto rates = [](V y, V /*t*/) { return y * stack({1.5 - y[1], y[0] - 3}); };
  check_solution(rates, doubles({10, 5}), doubles({0, 1, 5, 15}), GENERATE(DormandPrince, Rosenbrock),
                 array({{0.21853893223231205, 1.3765927010134995},
                        {0.26418677211866937, 3.134133161070174},
                        {0.713751378097827, 0.07540779624079175}}));
}

TEST_CASE("Van der Pol's and Robertson's stiff problems agree with SciPy") {
  const auto van_der_pol = [](V y, V /*t*/) { return stack({y[1], 1000 * (1 - y[0] * y[0]) * y[1] - y[0]}); };
  check_solution(van_der_pol, doubles({2, 0}), doubles({0, 500, 1000, 2000, 3000}), Rosenbrock,
                 array({{1.5967689510526546, -0.0010303911878393477},
                        {-1.8636462548081387, 0.0007535430865435801},
                        {1.7061677321704503, -0.0008928097010248395},
                        {-1.5106069367441535, 0.0011783800007308272}}));
  CHECK_ERROR_HERE(odeint(van_der_pol, doubles({2, 0}), doubles({0, 3000})).eval(), ValueError, "Rosenbrock");

  const auto robertson = [](V y, V /*t*/) {
    const Variable slow = 0.04 * y[0] - 1e4 * y[1] * y[2], fast = 3e7 * y[1] * y[1];
    return stack({-slow, slow - fast, fast});
  };
  check_solution(robertson, doubles({1, 0, 0}), doubles({0, 0.4, 40, 4e3, 4e6}), Rosenbrock,
                 array({{0.9851721138609877, 3.386395378974898e-05, 0.014794022185220492},
                        {0.7158270687194075, 9.185534764557868e-06, 0.28416374574582653},
                        {0.18320225777672006, 8.942371252776077e-07, 0.8167968479861528},
                        {0.0005168096014937425, 2.068294491229685e-09, 0.9994831883302073}}),
                 1e-6);
}

TEST_CASE("The derivatives in the state, a parameter and the times are those of the closed form") {
  const Variable start = dscalar("start"), k = dscalar("k"), times = dvector("times");
  const auto with_derivatives = [&](V y) {
    const Variable loss = sum(y * y + y);
    Variables all = grad(loss, Variables{start, k, times});
    all.insert(all.end(), {y, Rop(y, times, cos(times)), grad(all[0], k)});
    return function({start, k, times}, all);
  };
  const OdeOptions options{.method = GENERATE(DormandPrince, Rosenbrock)};
  const Function solved = with_derivatives(odeint([&](V y, V t) { return -k * t * y; }, start, times, options));
  const Function closed = with_derivatives(start * exp(-k * (square(times) - square(times[0])) / 2));
  // From 0 the solution stands still, and any step would do for it but not for its derivatives.
  for (const double from : {2.0, 0.0}) {
    for (const Tensor& at : {doubles({0.5, 1, 1, 3}), doubles({2, 1.5, -1}), doubles({1})}) {
      const Outputs got = solved(from, 0.8, at), wanted = closed(from, 0.8, at);
      for (std::size_t i = 0; i < got.size(); ++i) check_near(got[i], wanted[i], 1e-6);
    }
  }
}

TEST_CASE("odeint runs in every mode, in float32 and in a batch, and flags a blow-up") {
  IN_EVERY_MODE();
  const Variable start = fscalar("start"), starts = fvector("starts");
  const Attempt attempt = try_odeint([](V y, V /*t*/) { return y * y; }, start, doubles({0, 0.5, 1}));
  const Outputs got =
      function({starts}, vectorize({attempt.value, attempt.ok}, {{start, starts}}))(floats({0.5, -1, 1.5}));
  CHECK(got[1] == bools({1, 1, 0}));
  check_near(constant(got[0])[slice(0, 2)].eval(), array({{0.5, 2.0 / 3, 1.}, {-1., -2.0 / 3, -0.5}}), 1e-4);
  CHECK(std::isnan(got[0].to_vector<float>().back()));
  CHECK_ERROR_HERE(odeint([](V y, V) { return y; }, 1.0, dmatrix("times")), ShapeError, "not a vector");
}

TEST_CASE("odeint and its gradient save and export") {
  const Variable start = dmatrix("start");
  const Variable y = odeint([](V x, V t) { return sin(t) - dot(x, x); }, start, doubles({0, 1, 2}));
  check_saved_and_exported(function({start}, {y, grad(sum(y), start)}), {array({{1., 0.5}, {0.2, 2.}})}, 1e-8);
}

TEST_CASE("A slope that is infinite or huge at the start does not hold the solution back") {
  const OdeOptions options{.method = GENERATE(DormandPrince, Rosenbrock)};
  const Variable initial = dscalar("initial");
  const Variable level = odeint([](V y, V /*t*/) { return 2 - sqrt(y); }, initial, doubles({0, 1}), options)[1];
  // The time at which the level is reached, in closed form.
  const Function time_of_level = function({initial}, -2 * sqrt(level) - 4 * log1p(-sqrt(level) / 2));
  for (const double nearly_empty : {0.0, 1e-300, 1e-40}) check_near(time_of_level(nearly_empty)[0], Tensor(1.0), 1e-6);
  const Variable area =
      odeint([](V /*y*/, V t) { return sqrt(t); }, cast(0, DType::Float64), doubles({0, 1}), options)[1];
  check_near(area.eval(), Tensor(2.0 / 3), 1e-6);
}

TEST_CASE("A large derivative does not spoil a small one beside it") {
  const Variable p = dvector("p"), k = dscalar("k");
  const auto rate = [&](V /*y*/, V t) { return k * t * p[0] + p[1] * cos(20 * t); };
  const Function f = function({p, k}, grad(odeint(rate, cast(0, DType::Float64), doubles({0, 10}))[1], p)[1]);
  for (const double large : {1e4, 1e6}) {
    // The other derivative is 50 k, and a step's tolerance is 1e-12 of that.
    const double tolerance = std::max(1e-6, 50 * large * 1e-12);
    CHECK(std::abs(f(doubles({0, 0}), large)[0].item<double>() - std::sin(200) / 20) < 100 * tolerance);
  }
}

}  // namespace
}  // namespace kroton::testing
