#pragma once

// The geometry that convolutions and pooling share.

#include <kroton/convolution.h>

#include <string_view>

#include "ops/core/shape_context.h"

namespace kroton {

/// How a window moves along one axis.
struct Sliding {
  std::int64_t stride = 1;
  std::int64_t padding = 0;
  std::int64_t dilation = 1;

  /// At how many places a window of `taps` fits along `extent`. The node fails if there is none.
  Extent places(ShapeContext& context, const Extent& extent, const Extent& taps) const;
};

/// A ValueError that names the option, unless both of its numbers are `least` or more.
void require_at_least(int least, const Size2d& option, std::string_view name);

}  // namespace kroton
