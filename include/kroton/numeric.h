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

/// Some parameters as parts of one float64 vector, which holds each of them in turn, row-major.
struct FlatParameters {
  /// A new input.
  Variable vector;
  /// They replace each parameter by its part.
  Givens givens;
  std::vector<Shape> shapes;
};

/// Each parameter is either a shared variable, which keeps its present shape, or a variable whose type has no unknown
/// extent.
FlatParameters flat_parameters(const Variables& parameters, Location where = Location::current());

/// A cost and its gradient as a function of such a vector.
class ValueAndGrad {
 public:
  ValueAndGrad(Function function, std::size_t size) : function_(std::move(function)), size_(size) {}

  std::size_t size() const { return size_; }
  /// Returns the cost and writes the gradient. Both spans have `size()` elements, and an argument for each of the data
  /// follows them. No shared variable changes.
  template <std::convertible_to<Argument>... Data>
  double operator()(std::span<const double> parameters, std::span<double> gradient, const Data&... data) const {
    Outputs outputs = outputs_for(parameters, gradient);
    function_.into(outputs, parameters, data...);
    return outputs[0].item<double>();
  }

 private:
  Outputs outputs_for(std::span<const double> parameters, std::span<double> gradient) const;

  Function function_;
  std::size_t size_;
};

/// The parameters are as for `flat_parameters`. Everything else that the cost depends on must be one of `data`, a
/// constant or a shared variable.
ValueAndGrad value_and_grad(const Operand& cost, const Variables& parameters, const List<In>& data = {});

}  // namespace kroton
