// Swings a pole up by pushing its cart, with Ipopt. This is multiple shooting: the states at all times are variables,
// and constraints say that each state follows from the one before. Kroton finds the sparse derivatives by itself.

#include <fmt/format.h>
#include <kroton/ipopt.h>

#include <CLI/CLI.hpp>
#include <IpIpoptApplication.hpp>
#include <numbers>

#include "support/plot.h"

namespace {

namespace kr = kroton;
using kr::slice;

constexpr double duration = 2;

/// The state is the cart's place, the pole's angle from straight down, and their rates.
kr::Variable rates(const kr::Variable& state, const kr::Variable& force) {
  constexpr double cart = 1, pole = 0.3, length = 0.5, gravity = 9.81;
  const kr::Variable sine = kr::sin(state[1]), cosine = kr::cos(state[1]);
  const kr::Variable acceleration =
      (force + pole * sine * (length * kr::square(state[3]) + gravity * cosine)) / (cart + pole * kr::square(sine));
  return kr::stack({state[2], state[3], acceleration, -(acceleration * cosine + gravity * sine) / length});
}

kr::Variable runge_kutta_step(const kr::Variable& x, const kr::Variable& force, double h) {
  const kr::Variable a = rates(x, force), b = rates(x + h / 2 * a, force);
  const kr::Variable c = rates(x + h / 2 * b, force), d = rates(x + h * c, force);
  return x + h / 6 * (a + 2 * b + 2 * c + d);
}

Ipopt::SmartPtr<kr::IpoptProblem> swing_up(int steps) {
  const kr::Variable states = kr::input({kr::DType::Float64, {steps + 1, 4}}, "states");
  const kr::Variable forces = kr::input({kr::DType::Float64, {steps}}, "forces");
  const kr::Variable state = kr::input({kr::DType::Float64, {4}}), force = kr::dscalar();
  const double h = duration / steps;
  const kr::Variable reached =
      kr::vectorize(runge_kutta_step(state, force, h), {{state, states[slice(0, -1)]}, {force, forces}});

  const kr::Variable upright = kr::constant(kr::array({1.0, std::numbers::pi, 0.0, 0.0}));
  const kr::Tensor straight_line = kr::outer(kr::arange(steps + 1) / steps, upright).eval();
  return new kr::IpoptProblem(
      h * kr::sum(kr::square(forces)),
      {{.variable = states, .start = straight_line}, {.variable = forces, .lower = -20.0, .upper = 20.0}},
      {{states[slice(1, kr::none)] - reached}, {states[0]}, {states[-1] - upright}});
}

void draw(const kr::Tensor& states, const kr::Tensor& forces, const std::filesystem::path& file) {
  examples::Curve place{"cart's place, m"}, angle{"pole's angle, rad"}, force{"force, N"};
  for (std::int64_t step = 0; step <= forces.size(); ++step) {
    const double time = duration * static_cast<double>(step) / static_cast<double>(forces.size());
    place.add(time, states.at<double>({step, 0}));
    angle.add(time, states.at<double>({step, 1}));
    if (step < forces.size()) force.add(time, forces.at<double>({step}));
  }
  examples::write_svg(
      {"The swing-up that takes the least force", "seconds", {{"state", {place, angle}}, {"control", {force}}}}, file);
}

}  // namespace

int main(int argc, char** argv) try {
  CLI::App app("Finds the forces that swing a pole up.");
  int steps = 100;
  bool checks = false;
  std::filesystem::path folder = ".";
  app.add_option("--steps", steps)->check(CLI::Range(10, 100'000));
  app.add_flag("--check", checks, "have Ipopt compare the derivatives with finite differences");
  app.add_option("--out", folder, "the folder for cart_pole.svg")->check(CLI::ExistingDirectory);
  CLI11_PARSE(app, argc, argv);

  const Ipopt::SmartPtr<kr::IpoptProblem> problem = swing_up(steps);
  const Ipopt::SmartPtr<Ipopt::IpoptApplication> solver = IpoptApplicationFactory();
  solver->Options()->SetIntegerValue("print_level", checks ? 4 : 0);
  solver->Options()->SetStringValue("sb", "yes");
  solver->Options()->SetStringValue("derivative_test", checks ? "second-order" : "none");
  solver->Options()->SetNumericValue("point_perturbation_radius", 1);
  solver->Options()->SetNumericValue("derivative_test_perturbation", 1e-7);
  if (solver->Initialize("") != Ipopt::Solve_Succeeded ||
      solver->OptimizeTNLP(GetRawPtr(problem)) != Ipopt::Solve_Succeeded)
    throw std::runtime_error("Ipopt has found no solution");

  const kr::Tensor& states = problem->solution()[0];
  fmt::print("converged: the pole ends at {:.4f} rad, and the cart at {:.4f} m\n", states.at<double>({steps, 1}),
             states.at<double>({steps, 0}));
  draw(states, problem->solution()[1], folder / "cart_pole.svg");
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "cart_pole: %s\n", error.what());
  return 1;
}
