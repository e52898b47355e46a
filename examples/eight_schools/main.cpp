// The No-U-Turn sampler on Rubin's eight schools, non-centred, with mu ~ Normal(0, 5) and tau ~ half-Cauchy(0, 5).
// One compiled call runs all the chains from their warm-up to their last draw.

#include <fmt/format.h>
#include <kroton/kroton.h>

#include <CLI/CLI.hpp>
#include <filesystem>
#include <iostream>

#include "eight_schools/diagnostics.h"
#include "eight_schools/nuts.h"
#include "support/plot.h"

namespace kr = kroton;

namespace {

/// Of mu, log tau and each school's standardised effect, up to a constant.
kr::Variable log_density(const kr::Variable& position) {
  const kr::Tensor effects = kr::array({28.0, 8.0, -3.0, 7.0, -1.0, 1.0, 18.0, 12.0});
  const kr::Tensor errors = kr::array({15.0, 10.0, 16.0, 11.0, 9.0, 11.0, 10.0, 18.0});
  const auto mu = position[0], log_tau = position[1], z = position[kr::slice(2, kr::none)];
  const auto tau = kr::exp(log_tau);
  // The last term is the Jacobian of tau = exp(log tau).
  const auto prior =
      -0.5 * kr::square(mu / 5) - 0.5 * kr::sum(kr::square(z)) - kr::log1p(kr::square(tau / 5)) + log_tau;
  return prior - 0.5 * kr::sum(kr::square((effects - (mu + tau * z)) / errors));
}

struct Settings {
  std::int64_t chains = 4;
  std::int64_t draws = 10'000;
  std::uint64_t seed = 8;
  std::filesystem::path picture = "eight_schools.svg";
};

/// The positions of one chain after its warm-up, and whether each move diverged.
kr::Variables run_chain(const kr::Variable& start, std::int64_t draws, kr::RandomStreams& random) {
  constexpr int warm_up = 1000;
  constexpr double wanted_acceptance = 0.9;
  const auto move = [&](const kr::ScanStep& at) {
    const Transition next = no_u_turn(log_density, at.states[0], at.states[1], random);
    // During the warm-up the step settles where the acceptance is right.
    const auto rate = kr::where(at.number < warm_up, 3.0 / (at.number + 10), 0);
    return kr::StepResults{
        .next = {next.position, at.states[1] * kr::exp(rate * (next.acceptance - wanted_acceptance))},
        .collect = next.has_diverged};
  };
  const auto run =
      kr::scan({.states = {start, 0.25 * kr::ones({}, kr::DType::Float64)}, .steps = warm_up + draws}, move);
  return {run.states[0][kr::slice(warm_up, kr::none)], run.collected[0][kr::slice(warm_up, kr::none)]};
}

/// The first draws of the first chains.
examples::Panel trace(std::string name, const kr::Variable& draws) {
  examples::Panel panel{std::move(name), {}};
  for (std::int64_t chain = 0; chain < std::min<std::int64_t>(draws.type().shape[0], 4); ++chain) {
    examples::Curve& curve = panel.curves.emplace_back(examples::Curve{fmt::format("chain {}", chain + 1)});
    for (int number = 0; const double value : draws(chain, kr::slice(0, 400)).eval().to_vector<double>())
      curve.add(++number, value);
  }
  return panel;
}

void run(const Settings& settings) {
  kr::RandomStreams random(settings.seed);
  const auto start = kr::input({kr::DType::Float64, {10}}, "start");
  const auto starts = 4 * random.uniform({settings.chains, 10}, kr::DType::Float64) - 2;
  const auto all =
      kr::vectorize(run_chain(start, settings.draws, random), {{start, starts}}, {.draws = kr::Draws::PerMember});
  const kr::Outputs found = kr::function({}, {all[0], kr::sum(all[1])})();
  fmt::print("{} chains of {} draws, of which {} diverged.\n", settings.chains, settings.draws, found[1].item<int>());

  const auto positions = kr::constant(found[0]);
  const auto mu = positions(kr::slice(), kr::slice(), 0), tau = kr::exp(positions(kr::slice(), kr::slice(), 1));
  examples::Plot plot{"The eight schools", "draw", {}};
  for (const auto& [name, draws] : {std::pair("mu", mu), std::pair("tau", tau)}) {
    const Diagnostics checks = diagnose(draws);
    const kr::Outputs summary = kr::function({}, {kr::mean(draws), kr::quantile(draws, 0.05), kr::quantile(draws, 0.95),
                                                  checks.r_hat, checks.effective_size})();
    const auto figure = [&](int i) { return summary[i].item<double>(); };
    fmt::print("{} has the mean {:.1f} and an R-hat of {:.2f}.\n", name, figure(0), figure(3));
    fmt::print("  90% lies between {:.1f} and {:.1f}. The effective sample size is {:.0f}.\n", figure(1), figure(2),
               figure(4));
    plot.panels.push_back(trace(name, draws));
  }
  examples::write_svg(plot, settings.picture);
  fmt::print("The trace plot is in {}.\n", settings.picture.string());
}

}  // namespace

int main(int argc, char** argv) try {
  Settings settings;
  CLI::App app("Samples the posterior of the eight schools with the No-U-Turn sampler.", "eight_schools");
  app.option_defaults()->always_capture_default();
  app.add_option("--chains", settings.chains, "How many chains")->check(CLI::Range(1, 100));
  app.add_option("--draws", settings.draws, "For each chain, after 1000 of warm-up")->check(CLI::Range(8, 1'000'000));
  app.add_option("--seed", settings.seed, "For all random numbers")->check(CLI::NonNegativeNumber);
  app.add_option("--plot", settings.picture, "The SVG file to write");
  CLI11_PARSE(app, argc, argv);
  run(settings);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "eight_schools: " << error.what() << '\n';
  return 2;
}
