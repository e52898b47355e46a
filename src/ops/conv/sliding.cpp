#include "ops/conv/sliding.h"

#include <algorithm>

#include "graph/diagnostics.h"

namespace kroton {

Extent Sliding::places(ShapeContext& context, const Extent& extent, const Extent& taps) const {
  const Extent padded = extent + (padding + padding_after);
  const Extent span = (taps - 1) * dilation + 1;
  context.require(0 < taps, {Failure::Kind::Shape, "the filter has no rows or no columns"});
  // This is `span <= padded`, but cannot overflow.
  context.require(
      taps <= (padded + (dilation - 1)) / dilation,
      {Failure::Kind::Shape,
       padding + padding_after == 0 ? "a window that spans {} does not fit in an extent of {}"
                                    : "a window that spans {} does not fit in an extent of {}, padding included",
       {span, padded}});
  return context.settle((extent + (padding + padding_after - span)) / stride + 1);
}

std::vector<int> for_each_axis(const Sizes& option, int axes, int least, std::string_view name) {
  if (option.size() != 1 && std::ssize(option) != axes)
    reject<ValueError>("the {} {} has neither one number nor one for each of {} axes", name, list_text(option), axes);
  const int given = std::ranges::min(option);
  if (given < least) reject<ValueError>("the {} must be at least {}, not {}", name, least, given);
  return option.size() == 1 ? std::vector(axes, given) : std::vector<int>(option);
}

Geometry geometry_of(const ConvOptions& options, int axes) {
  const std::vector<int> stride = for_each_axis(options.stride, axes, 1, "stride");
  const std::vector<int> before = for_each_axis(options.padding, axes, 0, "padding");
  const std::vector<int> after =
      options.padding_after.empty() ? before : for_each_axis(options.padding_after, axes, 0, "padding");
  const std::vector<int> dilation = for_each_axis(options.dilation, axes, 1, "dilation");
  Geometry geometry;
  for (int axis = 0; axis < axes; ++axis) geometry.push_back({stride[axis], before[axis], after[axis], dilation[axis]});
  return geometry;
}

std::vector<int> list_of(const Geometry& geometry, std::int64_t Sliding::* member) {
  std::vector<int> numbers;
  for (const Sliding& sliding : geometry) numbers.push_back(static_cast<int>(sliding.*member));
  return numbers;
}

bool has_symmetric_padding(const Geometry& geometry) {
  return list_of(geometry, &Sliding::padding) == list_of(geometry, &Sliding::padding_after);
}

int spatial_axes_of(const Variable& x) {
  if (x.ndim() < 3 || x.ndim() > 2 + max_spatial_axes)
    reject<ShapeError>("{} must have a batch, a channel, and from 1 to {} further axes", x, max_spatial_axes);
  return x.ndim() - 2;
}

}  // namespace kroton
