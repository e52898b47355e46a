// `verify_grad`, which checks a symbolic gradient against central finite differences.

#include <kroton/derivatives.h>
#include <kroton/elementwise.h>
#include <kroton/numeric.h>
#include <kroton/reductions.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "graph/diagnostics.h"
#include "graph/site.h"

namespace kroton {
namespace {

FunctionOptions without_effects() { return {.no_default_updates = true, .on_unused_input = Policy::Ignore}; }

Tensor random_weights(const Shape& shape, unsigned seed) {
  std::mt19937 random(seed);
  std::uniform_real_distribution<double> weight(0.5, 1.5);
  Tensor weights = Tensor::empty(shape);
  for (double& value : weights.data<double>()) value = weight(random);
  return weights;
}

}  // namespace

void verify_grad(const std::function<Variable(const Variables&)>& build, const std::vector<Tensor>& point,
                 const VerifyOptions& options, Location where) {
  Variables inputs;
  std::vector<Tensor> moved;
  for (const Tensor& value : point) {
    inputs.push_back(
        input({value.dtype(), std::vector(value.ndim(), unknown)}, fmt::format("input {}", inputs.size())));
    moved.push_back(value.copy());
  }
  const Variable result = build ? build(inputs) : Variable();
  const Site site(where, "verify_grad");
  if (!build) reject<ValueError>("`build` is an empty function");
  for (const Variable& one : inputs) {
    if (one.dtype() != DType::Float64) reject<TypeError>("{} is not float64, which finite differences need", one);
  }

  const Variable weights =
      random_weights(function(inputs, result, without_effects()).call(point)[0].shape(), options.seed);
  const Variable cost = sum(result * weights);
  const Function cost_at = function(inputs, cost, without_effects());
  const Outputs gradients =
      function(inputs, grad(cost, inputs, {.disconnected_inputs = Policy::Ignore}), without_effects()).call(point);
  for (std::size_t which = 0; which < point.size(); ++which) {
    for (std::int64_t i = 0; i < point[which].size(); ++i) {
      const auto cost_after = [&](double step) {
        moved[which].data<double>()[i] = point[which].data<double>()[i] + step;
        const auto value = cost_at.call(moved)[0].item<double>();
        moved[which].data<double>()[i] = point[which].data<double>()[i];
        return value;
      };
      const double numeric = (cost_after(options.step) - cost_after(-options.step)) / (2 * options.step);
      const double symbolic = gradients[which].data<double>()[i];
      if (std::isfinite(numeric) &&
          std::abs(numeric - symbolic) <= options.tolerance * std::max(1.0, std::abs(numeric)))
        continue;
      reject<GradientError>("element {} of input {} has the gradient {}, but finite differences give {}", i, which,
                            symbolic, numeric);
    }
  }
}

}  // namespace kroton
