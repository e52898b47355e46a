#pragma once

// The geometry of a sliding window, for both convolutions and pooling.

#include <kroton/convolution.h>

#include <string_view>

#include "ops/core/shape_context.h"

namespace kroton {

inline constexpr int max_spatial_axes = 3;

/// How a window moves along one axis.
struct Sliding {
  std::int64_t stride = 1;
  /// Before the axis.
  std::int64_t padding = 0;
  std::int64_t padding_after = 0;
  std::int64_t dilation = 1;

  /// The number of places at which a window of `taps` fits along `extent`. The node fails if the window fits nowhere.
  Extent places(ShapeContext& context, const Extent& extent, const Extent& taps) const;
};

/// One `Sliding` for each spatial axis.
using Geometry = std::vector<Sliding>;

/// Checks an option, and gives its number for each axis. The errors name the option.
std::vector<int> for_each_axis(const Sizes& option, int axes, int least, std::string_view name);
/// Checks all the options but the groups.
Geometry geometry_of(const ConvOptions& options, int axes);
/// One member for each axis, as an attribute holds it.
std::vector<int> list_of(const Geometry& geometry, std::int64_t Sliding::* member);
bool has_symmetric_padding(const Geometry& geometry);
/// Checks that a batch and a channel are followed by 1 to 3 axes, and counts those.
int spatial_axes_of(const Variable& x);

}  // namespace kroton
