// Hamiltonian Monte Carlo on Rubin's eight schools, non-centred, with mu ~ Normal(0, 5) and tau ~ half-Cauchy(0, 5).
// One compiled call is one transition: fresh momentum, leapfrog steps, and the Metropolis test.

#include <kroton/kroton.h>

#include <cstdio>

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

}  // namespace

int main() {
  constexpr int leapfrog_steps = 12, warm_up = 1'000, samples = 400'000;
  const kr::Shared position = kr::shared(kr::Tensor::zeros({10}), "position");
  kr::RandomStreams random(8);
  const auto step = 0.1 + 0.3 * random.uniform({});
  const auto first_momentum = random.normal({10});

  kr::Variable moved = position, momentum = first_momentum;
  kr::Variable force = kr::grad(log_density(moved), moved);
  for (int i = 0; i < leapfrog_steps; ++i) {
    momentum += step / 2 * force;
    moved += step * momentum;
    force = kr::grad(log_density(moved), moved);
    momentum += step / 2 * force;
  }
  const auto energy = [](const kr::Variable& at, const kr::Variable& p) {
    return 0.5 * kr::dot(p, p) - log_density(at);
  };
  const auto accepted = kr::log(random.uniform({})) < energy(position, first_momentum) - energy(moved, momentum);
  const auto transition = kr::function({}, {position[0], kr::exp(position[1]), accepted},
                                       {.updates = {{position, kr::where(accepted, moved, position)}}});

  double mu = 0, tau = 0, acceptance = 0;
  for (int i = 0; i < warm_up; ++i) transition();
  for (int i = 0; i < samples; ++i) {
    const kr::Outputs draw = transition();
    mu += draw[0].item<double>() / samples;
    tau += draw[1].item<double>() / samples;
    acceptance += draw[2].item<double>() / samples;
  }
  std::printf("%d draws, %.0f%% of them accepted.\n", samples, 100 * acceptance);
  std::printf("The posterior means are mu = %.1f and tau = %.1f.\n", mu, tau);
}
