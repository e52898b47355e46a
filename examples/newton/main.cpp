// Newton's method on Rosenbrock's function, from a point where gradient descent diverges.

#include <kroton/kroton.h>

#include <cstdio>

namespace kr = kroton;

int main() {
  const kr::Shared x = kr::shared(kr::array({3.0, 3.0}), "x");
  const auto cost = kr::pow(1 - x[0], 2) + 100 * kr::pow(x[1] - kr::pow(x[0], 2), 2);
  const auto gradient = kr::grad(cost, x);
  const auto step =
      kr::function({}, kr::norm(gradient), {.updates = {{x, x - kr::solve(kr::hessian(cost, x), gradient)}}});

  constexpr int most_steps = 50;
  for (int taken = 1; taken <= most_steps; ++taken) {
    const auto slope = step()[0].item<double>();
    const std::vector<double> at = x.get_value().to_vector<double>();
    std::printf("Step %d: from a slope of %.3g to (%.6f, %.6f)\n", taken, slope, at[0], at[1]);
    if (slope > 1e-9) continue;
    std::printf("The minimum is at (%.6f, %.6f).\n", at[0], at[1]);
    return 0;
  }
  std::printf("There is no convergence within %d steps.\n", most_steps);
  return 1;
}
