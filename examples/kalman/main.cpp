// Fits the two variances of a local-level model by maximum likelihood: a level takes a random walk, and is measured
// with noise. The likelihood comes from a Kalman filter in a scan.

#include <kroton/kroton.h>

#include <cmath>
#include <cstdio>
#include <numbers>

namespace kr = kroton;

namespace {

/// Of each measurement but the first, given those before it. `variances` has the noise's, and then the walk's.
kr::Variable log_likelihoods(const kr::Variable& measurements, const kr::Variable& variances) {
  const auto noise = variances[0], walk = variances[1];
  const auto filter = [&](const kr::ScanStep& at) {
    const auto level = at.states[0], uncertainty = at.states[1] + walk;
    const auto surprise = at.slices[0] - level, spread = uncertainty + noise;
    const auto gain = uncertainty / spread;
    return kr::StepResults{.next = {level + gain * surprise, gain * noise},
                           .collect = -0.5 * (kr::log(2 * std::numbers::pi * spread) + kr::square(surprise) / spread)};
  };
  // All that is known of the first level is its measurement.
  return kr::scan({.sequences = {measurements[kr::slice(1, kr::none)]}, .states = {measurements[0], noise}}, filter)
      .collected[0];
}

}  // namespace

int main() {
  constexpr int count = 100'000, most_steps = 100;
  constexpr double noise = 4, walk = 0.5;
  kr::RandomStreams random(1);
  const auto levels = kr::cumsum(std::sqrt(walk) * random.normal({count}));
  const kr::Tensor data = (levels + std::sqrt(noise) * random.normal({count})).eval();

  // Fitting logarithms keeps the variances positive.
  const kr::Shared logs = kr::shared(kr::Tensor::zeros({2}), "logs");
  const auto measurements = kr::dvector("measurements");
  const auto each = log_likelihoods(measurements, kr::exp(logs));
  // Fisher scoring: the scores' outer product stands in for the curvature, and unlike the Hessian is never indefinite.
  const auto scores = kr::jacobian(each, logs, {.direction = kr::Direction::Forward});
  const auto covariance = kr::inv(kr::dot(kr::transpose(scores), scores));
  const auto change = kr::dot(covariance, kr::grad(kr::sum(each), logs));
  const auto standard_errors = kr::exp(logs) * kr::sqrt(kr::diagonal(covariance));
  const auto step = kr::function({measurements}, {kr::sum(each), kr::norm(change), kr::exp(logs), standard_errors},
                                 {.updates = {{logs, logs + change}}});

  for (int taken = 1; taken <= most_steps; ++taken) {
    const kr::Outputs before = step(data);
    std::printf("Step %d: the log-likelihood was %.2f\n", taken, before[0].item<double>());
    if (!(before[1].item<double>() < 1e-6)) continue;
    const std::vector<double> found = before[2].to_vector<double>(), errors = before[3].to_vector<double>();
    std::printf("The noise's variance is %.2f +- %.2f; the true one is %g.\n", found[0], errors[0], noise);
    std::printf("The walk's variance is %.3f +- %.3f; the true one is %g.\n", found[1], errors[1], walk);
    return 0;
  }
  std::printf("There is no convergence within %d steps.\n", most_steps);
  return 1;
}
