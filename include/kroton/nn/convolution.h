#pragma once

// The convolutional layer.

#include <kroton/convolution.h>
#include <kroton/nn/initializer.h>
#include <kroton/nn/module.h>

namespace kroton::nn {

/// The options of `conv2d`, and whether there is a bias.
struct Conv2dLayerOptions {
  Size2d stride = 1;
  Size2d padding = 0;
  Size2d dilation = 1;
  int groups = 1;
  bool bias = true;
};

/// `conv2d` of [batch, inputs, rows, columns], plus a bias for each output channel.
/// The weight and the bias are initialised uniformly within 1 / sqrt(fan-in) of 0.
class Conv2d : public Module {
 public:
  Conv2d(Initializer& init, std::int64_t inputs, std::int64_t outputs, Size2d kernel,
         const Conv2dLayerOptions& options = {}, Location where = Location::current());

  Variable operator()(const Operand& x) const;
  void list(Members& members) override;

  /// [outputs, inputs / groups, kernel rows, kernel columns]
  Shared weight;
  Shared bias;

 private:
  Conv2dOptions options_;
};

}  // namespace kroton::nn
