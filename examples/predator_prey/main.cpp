// Fits the Lotka-Volterra equations to noisy counts of hares and lynxes. The model is a call of `odeint`, and damped
// Gauss-Newton steps fit it by the Jacobian of the whole solution.

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <kroton/kroton.h>

#include <CLI/CLI.hpp>
#include <filesystem>
#include <iostream>

#include "support/plot.h"

namespace kr = kroton;

namespace {

/// Thousands of hares and of lynxes at each of the times, in years. The parameters are the hares' rate of birth, the
/// rate at which they are caught, the lynxes' rate of death, their gain from a hare, and both first counts.
kr::Variable populations(const kr::Variable& parameters, const kr::Variable& times) {
  const auto change = [&](const kr::Variable& counts, const kr::Variable& /*time*/) {
    const auto hares = counts[0], lynxes = counts[1];
    return counts * kr::stack({parameters[0] - parameters[1] * lynxes, parameters[3] * hares - parameters[2]});
  };
  return kr::odeint(change, parameters[kr::slice(4, 6)], times);
}

examples::Curve curve_of(std::string name, const kr::Variable& times, const kr::Variable& counts, bool dots = false) {
  return {std::move(name), times.eval().to_vector<double>(), counts.eval().to_vector<double>(), dots};
}

void run(std::uint64_t seed, const std::filesystem::path& picture) {
  const std::vector truth{0.55, 0.028, 0.8, 0.024, 34.0, 5.9};
  const auto times = kr::linspace(0.0, 20.0, 81);
  kr::RandomStreams random(seed);
  const auto counted =
      kr::constant((populations(kr::array(truth), times) * kr::exp(0.1 * random.normal({81, 2}))).eval());

  // Logarithms keep the parameters positive, and suit noise that grows with the count.
  const kr::Shared logs = kr::shared(kr::log(kr::array({1.0, 0.05, 1.0, 0.05, 30.0, 5.0})).eval(), "logs");
  const auto used = kr::lscalar("used");
  const auto errors =
      kr::flatten(kr::log(populations(kr::exp(logs), times[kr::slice(0, used)]) / counted[kr::slice(0, used)]));
  const auto slopes = kr::jacobian(errors, logs, {.direction = kr::Direction::Forward});
  const auto step = kr::solve(kr::dot(kr::transpose(slopes), slopes) + 0.1 * kr::eye(6), kr::dot(errors, slopes));
  const auto improve = kr::function({used}, kr::sqrt(kr::mean(kr::square(errors))),
                                    {.updates = {{logs, logs - kr::clip(step, -0.3, 0.3)}}});

  // Over several cycles a poor guess drifts out of phase and finds a false minimum, so the fit starts with part of one.
  for (const int count : {17, 41, 81}) {
    double error = 0;
    for (int i = 0; i < 15; ++i) error = improve(count)[0].item<double>();
    fmt::print("Over {:2} years the fit is off by {:.0f}%.\n", count / 4, 100 * error);
  }
  fmt::print("The parameters are {:.2g}.\n", fmt::join(kr::exp(logs).eval().to_vector<double>(), ", "));
  fmt::print("The true values are {}.\n", fmt::join(truth, ", "));

  const auto fine = kr::linspace(0.0, 20.0, 400), fitted = kr::constant(populations(kr::exp(logs), fine).eval());
  examples::Plot plot{"Predator and prey", "years", {}};
  for (int column = 0; const char* const label : {"hares in thousands", "lynxes in thousands"}) {
    plot.panels.push_back({label,
                           {curve_of("counted", times, counted(kr::slice(), column), true),
                            curve_of("fit", fine, fitted(kr::slice(), column))}});
    ++column;
  }
  examples::write_svg(plot, picture);
  fmt::print("The plot is in {}.\n", picture.string());
}

}  // namespace

int main(int argc, char** argv) try {
  std::uint64_t seed = 1;
  std::filesystem::path picture = "predator_prey.svg";
  CLI::App app("Fits the Lotka-Volterra equations to simulated counts of hares and lynxes.", "predator_prey");
  app.option_defaults()->always_capture_default();
  app.add_option("--seed", seed, "For the noise")->check(CLI::NonNegativeNumber);
  app.add_option("--plot", picture, "The SVG file to write");
  CLI11_PARSE(app, argc, argv);
  run(seed, picture);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "predator_prey: " << error.what() << '\n';
  return 2;
}
