#pragma once

// Gradients as numbers: for checking them, and for optimisers and samplers outside Kroton.

#include <kroton/function.h>

#include <functional>
#include <span>
#include <vector>

namespace kroton {

struct VerifyOptions {
  /// The step of the central differences.
  double step = 1e-6;
  /// An element passes if it is within `tolerance * max(1, abs(d))` of its finite difference `d`.
  double tolerance = 1e-6;
  /// The seed of the random weights that reduce the result to a scalar.
  unsigned seed = 1;
};

/// Compares the gradient of the graph that `build` makes with finite differences, at a point of float64 tensors.
/// A difference is a GradientError that names the input, the element and both values.
void verify_grad(const std::function<Variable(const Variables&)>& build, const std::vector<Tensor>& point,
                 const VerifyOptions& options = {}, Location where = Location::current());

/// A cost and its gradient as a function of one flat array, which holds each parameter in turn, row-major.
class ValueAndGrad {
 public:
  ValueAndGrad(Function function, std::size_t size) : function_(std::move(function)), size_(size) {}

  std::size_t size() const { return size_; }
  /// Returns the cost and writes the gradient. Both spans have `size()` elements. No shared variable changes.
  double operator()(std::span<const double> parameters, std::span<double> gradient) const;

 private:
  Function function_;
  std::size_t size_;
};

/// Each parameter is either a shared variable, which keeps its present shape, or a variable whose type has no unknown
/// extent. Everything else that the cost depends on must be a constant or a shared variable.
ValueAndGrad value_and_grad(const Operand& cost, const Variables& parameters);

}  // namespace kroton
