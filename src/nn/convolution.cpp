// The layer `Conv2d`.

#include <kroton/elementwise.h>
#include <kroton/nn/convolution.h>

#include <cmath>

#include "nn/checks.h"

namespace kroton::nn {

Conv2d::Conv2d(Initializer& init, std::int64_t inputs, std::int64_t outputs, Size2d kernel,
               const Conv2dLayerOptions& options, Location where)
    : options_{options.stride, options.padding, options.dilation, options.groups} {
  const CallSite site(where, "Conv2d");
  require_positive("inputs", inputs);
  require_positive("outputs", outputs);
  require_positive("groups", options.groups);
  for (const int extent : kernel) require_positive("an extent of the kernel", extent);
  if (inputs % options.groups != 0 || outputs % options.groups != 0)
    refuse<ValueError>("{} inputs and {} outputs do not both divide into {} groups", inputs, outputs, options.groups);

  const Shape shape{outputs, inputs / options.groups, kernel[0], kernel[1]};
  const std::int64_t fan_in = shape.element_count() / outputs;
  const double bound = 1 / std::sqrt(fan_in);
  weight = shared(init.uniform(shape, bound), "weight");
  if (options.bias) bias = shared(init.uniform({outputs}, bound), "bias");
}

Variable Conv2d::operator()(const Operand& x) const {
  const CallSite site(x, "Conv2d");
  require_dtype_of(weight, x);
  const Variable sums = conv2d(x, weight, options_);
  return bias.defined() ? sums + dimshuffle(bias, {'x', 0, 'x', 'x'}) : sums;
}

void Conv2d::list(Members& members) {
  members.add("weight", weight);
  members.add("bias", bias);
}

}  // namespace kroton::nn
