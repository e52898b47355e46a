#pragma once

// The geometry of a sliding window, for both convolutions and pooling.

#include <kroton/convolution.h>

#include <string_view>

#include "ops/core/shape_context.h"

namespace kroton {

/// How a window moves along one axis.
struct Sliding {
  std::int64_t stride = 1;
  std::int64_t padding = 0;
  std::int64_t dilation = 1;

  /// The number of places at which a window of `taps` fits along `extent`. The node fails if the window fits nowhere.
  Extent places(ShapeContext& context, const Extent& extent, const Extent& taps) const;
};

/// Throws a ValueError that names the option, unless both of its numbers are `least` or more.
void require_at_least(int least, const Size2d& option, std::string_view name);

}  // namespace kroton
