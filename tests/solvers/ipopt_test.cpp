#include <kroton/ipopt.h>

#include <IpIpoptApplication.hpp>

#include "support/helpers.h"

namespace kroton::testing {
namespace {

std::vector<double> solve(const Ipopt::SmartPtr<IpoptProblem>& problem) {
  const Ipopt::SmartPtr<Ipopt::IpoptApplication> solver = IpoptApplicationFactory();
  solver->Options()->SetIntegerValue("print_level", 0);
  solver->Options()->SetStringValue("sb", "yes");
  REQUIRE(solver->Initialize("") == Ipopt::Solve_Succeeded);
  REQUIRE(solver->OptimizeTNLP(GetRawPtr(problem)) == Ipopt::Solve_Succeeded);
  std::vector<double> all;
  for (const Tensor& part : problem->solution()) std::ranges::copy(part.to_vector<double>(), std::back_inserter(all));
  return all;
}

bool are_near(const std::vector<double>& got, const std::vector<double>& want) {
  return std::ranges::equal(got, want, [](double a, double b) { return std::abs(a - b) < 1e-6; });
}

TEST_CASE("Ipopt solves Hock and Schittkowski's problem 71") {
  const Variable x = input({DType::Float64, {4}}, "x");
  CHECK(
      are_near(solve(new IpoptProblem(x[0] * x[3] * sum(x[slice(0, 3)]) + x[2], {{x, doubles({1, 5, 5, 1}), 1.0, 5.0}},
                                      {{prod(x), 25.0, infinity}, {sum(square(x)) - 40}})),
               {1, 4.74299963, 3.82114998, 1.37940829}));
}

TEST_CASE("a problem may have several variables, no constraint, and data that change between solves") {
  const Shared goal = shared(doubles({1, 2}), "goal"), chosen = shared(Tensor::zeros({2}, DType::Float64), "chosen");
  const Variable limited = dscalar("limited");
  const Ipopt::SmartPtr<IpoptProblem> problem = new IpoptProblem(sum(square(chosen - goal)) + square(limited - 9),
                                                                 {{chosen}, {.variable = limited, .upper = 4.0}});
  CHECK(are_near(solve(problem), {1, 2, 4}));
  goal.set_value(doubles({-3, 5}));
  CHECK(are_near(solve(problem), {-3, 5, 4}));
  CHECK(chosen.get_value() == doubles({0, 0}));
}

TEST_CASE("the manual's sample finds its minimum") {
  namespace kr = kroton;
#include "solvers-2.inc"
  CHECK(are_near(best.to_vector<double>(), {-1, -1}));
}

TEST_CASE("a linear problem has an empty Hessian, and bounds must fit") {
  const Variable x = input({DType::Float64, {2}}, "x");
  CHECK(are_near(solve(new IpoptProblem(x[0] + 2 * x[1], {{.variable = x, .lower = 0.0}}, {{sum(x) - 1}})), {1, 0}));
  CHECK_ERROR(IpoptProblem(sum(x), {{.variable = x, .lower = doubles({1, 2, 3})}}), ShapeError, "3");
}

TEST_CASE("a solve starts from a shared variable's value, or from a given start, and leaves its multipliers") {
  const Shared x = shared(-1.2, "x");
  const Variable y = dscalar("y");
  const Ipopt::SmartPtr<IpoptProblem> wells = new IpoptProblem(square(x * x - 1) + y * y, {{x}, {y}}, {{y - 3}});
  CHECK(are_near(solve(wells), {-1, 3}));
  CHECK(are_near(wells->multipliers(), {-6}));
  wells->set_start({0.8, 0.0});
  CHECK(are_near(solve(wells), {1, 3}));
  CHECK_ERROR(wells->set_start({0.8}), ValueError, "2 variables");

  const Ipopt::SmartPtr<Ipopt::IpoptApplication> solver = IpoptApplicationFactory();
  solver->Options()->SetIntegerValue("print_level", 0);
  solver->Options()->SetStringValue("warm_start_init_point", "yes");
  solver->Options()->SetIntegerValue("max_iter", 1);
  REQUIRE(solver->Initialize("") == Ipopt::Solve_Succeeded);
  wells->set_start(wells->solution());
  CHECK(solver->OptimizeTNLP(GetRawPtr(wells)) == Ipopt::Solve_Succeeded);
}

TEST_CASE("mistakes in a problem are named, and an error in its formulas is kept") {
  const Variable x = input({DType::Float64, {2}}, "x");
  CHECK_ERROR(IpoptProblem(x * x, {{x}}), TypeError, "(x * x) is not a scalar");
  CHECK_ERROR(IpoptProblem(sum(x), {{x}}, {{x[0] <= 0.5}}), TypeError, "is a condition");
  CHECK_ERROR(IpoptProblem(sum(x), {{.variable = x, .upper = doubles({1, 2, 3})}}), ShapeError, "upper bound of x");
  const Shared goal = shared(doubles({1, 2}), "goal");
  IpoptProblem problem(sum(square(x - goal)), {{x}});
  goal.set_value(doubles({1, 2, 3}));
  double cost = 0;
  CHECK_FALSE(problem.eval_f(2, std::array{0.0, 0.0}.data(), true, cost));
  CHECK_THAT(problem.last_error(), ContainsSubstring("goal"));
}

}  // namespace
}  // namespace kroton::testing
