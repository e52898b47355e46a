// `find_root`, `fixed_point` and `conjugate_gradient`, against closed forms.

#include "support/files_of_functions.h"

namespace kroton::testing {
namespace {

using V = const Variable&;

/// The value, both first derivatives, and the second derivative in three ways.
Variables derivatives_of(V y, V p) {
  const Variable slope = grad(y, p), tangent = Rop(y, p, ones_like(p));
  return {y, slope, tangent, grad(slope, p), Rop(slope, p, ones_like(p)), grad(tangent, p)};
}

void check_derivatives(const Outputs& got, double value, double first, double second,
                       Location where = Location::current()) {
  const std::array wanted{value, first, first, second, second, second};
  for (std::size_t i = 0; i < wanted.size(); ++i) check_near(got[i], Tensor(wanted.at(i)), 1e-8, where);
}

TEST_CASE("A root has the derivatives of its closed form, from a cold start and from the answer") {
  IN_EVERY_MODE();
  const Variable p = dscalar("p"), guess = dscalar("guess");
  const Variable by_newton = find_root([&](V x) { return x * x * x - p; }, guess);
  const Variable by_iteration = fixed_point([&](V x) { return sqrt(sqrt(p * x)); }, guess);
  for (V cube_root : {by_newton, by_iteration}) {
    const Function f = function({p, guess}, derivatives_of(cube_root, p));
    for (const double start : {50.0, 2.0}) check_derivatives(f(8.0, start), 2, 1.0 / 12, -1.0 / 144);
  }
}

TEST_CASE("A system of equations has its Jacobian and a third derivative") {
  const Variable p = dvector("p");
  // Polar coordinates.
  const Variable polar = find_root([&](V x) { return x[0] * stack({cos(x[1]), sin(x[1])}) - p; }, doubles({1, 0}));
  const Variable closed = stack({hypot(p[0], p[1]), atan2(p[1], p[0])});
  const auto all_of = [&](V y) {
    return function({p},
                    {y, jacobian(y, p), hessian(y[1], p), grad(sum(square(hessian(y[0], p))), p)})(doubles({3, 4}));
  };
  const Outputs got = all_of(polar), wanted = all_of(closed);
  for (std::size_t i = 0; i < got.size(); ++i) check_near(got[i], wanted[i], 1e-9);
}

TEST_CASE("Conjugate gradients agree with solve, to the second order") {
  IN_EVERY_MODE();
  const Variable p = dscalar("p"), guess = dvector("guess");
  const Variable matrix = constant(array({{4., 1., 0.}, {1., 3., 1.}, {0., 1., 9.}})) + p * eye(3);
  const Variable b = sin(p * doubles({1, 2, 3})), exact = solve(matrix, b);
  ConjugateGradientOptions options{.guess = guess};
  if (GENERATE(false, true)) options.preconditioner = [&](V r) { return r / diag(matrix); };
  const Variable found = conjugate_gradient([&](V x) { return dot(matrix, x); }, b, options);
  const Function f = function({p, guess}, derivatives_of(sum(square(found)), p));
  const Outputs wanted = function({p}, derivatives_of(sum(square(exact)), p))(0.7);
  for (const Tensor& start : {doubles({5, 5, 5}), Tensor(function({p}, exact)(0.7)[0])})
    check_derivatives(f(0.7, start), wanted[0].item<double>(), wanted[1].item<double>(), wanted[3].item<double>());
}

TEST_CASE("The safeguard converges where Newton's steps would not") {
  IN_EVERY_MODE();
  check_near(find_root([](V x) { return atan(x - 1); }, 30.0).eval(), Tensor(1.0), 1e-10);
  check_near(find_root([](V x) { return log(x) - 1; }, 100.0).eval(), Tensor(std::exp(1.0)), 1e-10);
  check_near(find_root([](V x) { return x * x - 2; }, cast(1, DType::Float32)).eval(), Tensor(std::sqrt(2.0)), 1e-6);
}

TEST_CASE("Not to converge is an error, or on request a flag") {
  IN_EVERY_MODE();
  const Variable p = dscalar("p");
  const auto parabola = [&](V x) { return x * x - p; };
  CHECK_ERROR_HERE(function({p}, find_root(parabola, 1.0))(-1.0), ValueError, "did not converge");
  CHECK_ERROR_HERE(function({p}, grad(find_root(parabola, 1.0), p))(-1.0), ValueError, "did not converge");
  CHECK_ERROR_HERE(fixed_point([](V x) { return 2 * x + 1; }, 1.0).eval(), ValueError, "contraction");
  CHECK_ERROR_HERE(conjugate_gradient([](V x) { return -x; }, doubles({1, 2})).eval(), ValueError, "positive definite");
  CHECK_ERROR_HERE(find_root([](V x) { return sum(x); }, doubles({1, 2})), TypeError, "rank");
  CHECK_ERROR_HERE(find_root(parabola, 1.0, {.rtol = -1}), ValueError, "tolerances");

  const Attempt attempt = try_find_root(parabola, 1.0);
  const Variable ps = dvector("ps");
  const Variables batch = vectorize({attempt.ok, grad(attempt.value, p)}, {{p, ps}});
  const Outputs got = function({ps}, batch)(doubles({4, -1, 0.25}));
  CHECK(got[0] == bools({1, 0, 1}));
  check_close(got[1], doubles({0.25, not_a_number, 1}));
  CHECK(try_fixed_point([](V x) { return -x; }, 1.0, {.max_iterations = 50}).ok.eval() == Tensor(false));
  CHECK(try_conjugate_gradient([](V x) { return 0 * x; }, doubles({1})).ok.eval() == Tensor(false));
}

TEST_CASE("Solvers nest, batch, save and export") {
  const Variable p = dscalar("p"), ps = dvector("ps");
  const auto root_of = [](V a) { return find_root([&](V x) { return x * x - a; }, 1.0); };
  // x = sqrt(p + x), so x = (1 + sqrt(1 + 4 p)) / 2.
  const Variable nested = vectorize(fixed_point([&](V x) { return root_of(p + x); }, 1.0), {{p, ps}});
  const Function f = function({ps}, {nested, grad(sum(nested), ps)});
  const Outputs got = f(doubles({2, 6, 90}));
  check_near(got[0], doubles({2, 3, 10}), 1e-9);
  check_near(got[1], doubles({1.0 / 3, 1.0 / 5, 1.0 / 19}), 1e-9);
  check_saved_and_exported(f, {doubles({2, 6, 90})}, 1e-9);
}

TEST_CASE("A solver's gradient records no iterations") {
  const Variable b = dvector("b");
  const Variable x = fixed_point([&](V y) { return 0.99 * y + sin(b); }, b);
  const std::string graph = debugprint(function({b}, grad(sum(square(x)), b), {.mode = Mode::FastCompile}));
  CHECK_THAT(graph, ContainsSubstring("scan{") && !ContainsSubstring("recorded") && !ContainsSubstring("stacks=1"));
}

TEST_CASE("A fixed point is found although rounding keeps it from settling, also from a warm start") {
  for (const DType dtype : {DType::Float32, DType::Float64}) {
    const Variable guess = vector("guess", dtype);
    const Variable c = constant((3 + constant(wavy({50}))).eval().astype(dtype));
    for (const double rate : {0.8, 0.95}) {
      const Function f = function({guess}, fixed_point([&](V z) { return c - rate * z; }, guess));
      Tensor z = Tensor::zeros({50}, dtype);
      for (int call = 0; call < 40; ++call) z = f(z)[0];
      check_near(z, (c / (1 + rate)).eval(), dtype == DType::Float32 ? 2e-5 : 2e-10);
    }
  }
}

TEST_CASE("A slow contraction is not taken to have converged while it still moves") {
  for (const float rate : {0.99F, 0.999F}) {
    const auto slow = [&](V x) { return rate * x + 1; };
    const Variable found = fixed_point(slow, cast(0, DType::Float32), {.max_iterations = 50'000});
    // Where a step is under half a unit in the last place, float32 can get no closer.
    const double wanted = 1 / (1.0 - rate);
    CHECK(std::abs(found.eval().item<double>() / wanted - 1) < 1e-5 + 0x1p-24 * wanted);
  }
}

}  // namespace
}  // namespace kroton::testing
