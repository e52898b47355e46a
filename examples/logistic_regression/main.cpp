// Logistic regression, written the naive way, on data so well separated that the probabilities round to 0 and 1.
// As written the loss would be 0 * log(0); Kroton computes and differentiates its stable form.

#include <kroton/kroton.h>

#include <cmath>
#include <cstdio>

namespace kr = kroton;

int main() {
  kr::RandomStreams random(1);
  const kr::Tensor points = (30 * random.normal({200, 2})).eval();
  const kr::Tensor classes = kr::cast(kr::dot(points, kr::array({1.0, -2.0})) > 0, kr::DType::Float64).eval();

  const auto x = kr::dmatrix("x"), y = kr::dvector("y");
  const kr::Shared w = kr::shared(kr::Tensor::zeros({2}), "w"), b = kr::shared(0.0, "b");
  const auto p = 1 / (1 + kr::exp(-kr::dot(x, w) - b));
  const auto loss = kr::mean(-y * kr::log(p) - (1 - y) * kr::log(1 - p));
  const auto g = kr::grad(loss, {w, b});
  const auto train = kr::function({x, y}, {loss, kr::sum((p > 0.5) == y), kr::sum(p == 0 || p == 1)},
                                  {.updates = {{w, w - g[0]}, {b, b - g[1]}}});

  kr::Outputs last;
  for (int step = 1; step <= 2000; ++step) {
    train.into(last, points, classes);
    if (!std::isfinite(last[0].item<double>())) {
      std::printf("The loss is not finite at step %d.\n", step);
      return 1;
    }
  }
  std::printf("The loss stayed finite, and ends at %.2g.\n", last[0].item<double>());
  std::printf("%d of 200 points are classified correctly.\n", last[1].item<int>());
  std::printf("%d probabilities are exactly 0 or 1.\n", last[2].item<int>());
}
