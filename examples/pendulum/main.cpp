// Recovers gravity and damping from noisy measurements of a pendulum's angle. The model is a Runge-Kutta solver in a
// scan, and Gauss-Newton steps fit it by the Jacobian of the whole trajectory.

#include <fmt/format.h>
#include <kroton/kroton.h>

#include <CLI/CLI.hpp>
#include <filesystem>
#include <iostream>

#include "support/plot.h"

namespace kr = kroton;

namespace {

constexpr double length = 1.5;  // metres
constexpr double first_angle = 2;
constexpr double time_step = 0.02;  // seconds
constexpr int measurement_count = 1000;

/// The angle after each step, for the parameters [gravity, damping].
kr::Variable swing(const kr::Variable& parameters, const kr::Variable& steps) {
  const auto slope = [&](const kr::Variable& state) {
    const auto angle = state[0], speed = state[1];
    return kr::stack({speed, -parameters[0] / length * kr::sin(angle) - parameters[1] * speed});
  };
  const auto runge_kutta = [&](const kr::ScanStep& at) {
    const kr::Variable& state = at.states[0];
    const auto k1 = slope(state);
    const auto k2 = slope(state + time_step / 2 * k1);
    const auto k3 = slope(state + time_step / 2 * k2);
    const auto k4 = slope(state + time_step * k3);
    return kr::StepResults{.next = state + time_step / 6 * (k1 + 2 * k2 + 2 * k3 + k4)};
  };
  const kr::Variable at_rest = kr::array({first_angle, 0.0});
  return kr::scan({.states = {at_rest}, .steps = steps}, runge_kutta).states[0](kr::slice(), 0);
}

examples::Curve over_time(std::string name, const kr::Tensor& angles, bool dots = false) {
  examples::Curve curve{.name = std::move(name), .dots = dots};
  for (int step = 0; const double angle : angles.to_vector<double>()) curve.add(++step * time_step, angle);
  return curve;
}

void run(std::uint64_t seed, const std::filesystem::path& picture) {
  constexpr double gravity = 9.81, damping = 0.25, noise = 0.05;
  kr::RandomStreams random(seed);
  const kr::Tensor measurements =
      (swing(kr::array({gravity, damping}), measurement_count) + noise * random.normal({measurement_count})).eval();

  const kr::Shared parameters = kr::shared(kr::array({5.0, 1.0}), "parameters");
  const auto measured = kr::dvector("measured");
  const auto steps = kr::lscalar("steps");
  const auto modelled = swing(parameters, steps);
  const auto errors = modelled - measured[kr::slice(0, steps)];
  const auto slopes = kr::jacobian(errors, parameters, {.direction = kr::Direction::Forward});
  const auto change = kr::solve(kr::dot(kr::transpose(slopes), slopes), kr::dot(errors, slopes));
  const auto improve = kr::function({measured, steps}, kr::sqrt(kr::mean(kr::square(errors))),
                                    {.updates = {{parameters, parameters - change}}});
  const auto simulate = kr::function({steps}, modelled);

  // Over many swings a poor guess drifts out of phase and finds a false minimum, so the fit starts with part of one.
  const kr::Tensor guess = simulate(measurement_count)[0];
  for (const int count : {40, 200, measurement_count}) {
    double error = 0;
    for (int i = 0; i < 6; ++i) error = improve(measurements, count)[0].item<double>();
    fmt::print("Over {:4.1f} s the fit is off by {:.3f} radians.\n", count * time_step, error);
  }

  const std::vector<double> found = parameters.get_value().to_vector<double>();
  fmt::print("Gravity is {:.2f} and damping is {:.2f}; the true values are {} and {}.\n", found[0], found[1], gravity,
             damping);
  const examples::Panel panel{"angle in radians",
                              {over_time("measured", measurements, true), over_time("first guess", guess),
                               over_time("fit", simulate(measurement_count)[0])}};
  examples::write_svg({"A damped pendulum", "seconds", {panel}}, picture);
  fmt::print("The plot is in {}.\n", picture.string());
}

}  // namespace

int main(int argc, char** argv) try {
  std::uint64_t seed = 1;
  std::filesystem::path picture = "pendulum.svg";
  CLI::App app("Recovers gravity and damping from a pendulum's noisy trajectory.", "pendulum");
  app.option_defaults()->always_capture_default();
  app.add_option("--seed", seed, "For the noise")->check(CLI::NonNegativeNumber);
  app.add_option("--plot", picture, "The SVG file to write");
  CLI11_PARSE(app, argc, argv);
  run(seed, picture);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "pendulum: " << error.what() << '\n';
  return 2;
}
