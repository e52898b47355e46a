#include "ops/conv/sliding.h"

#include <algorithm>

#include "graph/diagnostics.h"

namespace kroton {

Extent Sliding::places(ShapeContext& context, const Extent& extent, const Extent& taps) const {
  const Extent padded = extent + 2 * padding;
  const Extent span = (taps - 1) * dilation + 1;
  context.require(0 < taps, {Failure::Kind::Shape, "the filter has no rows or no columns"});
  // This is `span <= padded`, but cannot overflow.
  context.require(taps <= (padded + (dilation - 1)) / dilation,
                  {Failure::Kind::Shape,
                   padding == 0 ? "a window that spans {} does not fit in an extent of {}"
                                : "a window that spans {} does not fit in an extent of {}, padding included",
                   {span, padded}});
  return context.settle((extent + (2 * padding - span)) / stride + 1);
}

void require_at_least(int least, const Size2d& option, std::string_view name) {
  const int given = std::ranges::min(option);
  if (given < least) reject<ValueError>("the {} must be at least {}, not {}", name, least, given);
}

}  // namespace kroton
