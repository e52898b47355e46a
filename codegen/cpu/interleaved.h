#pragma once

// A map whose last axes are shorter than a vector, such as the coordinates of points. Each vector takes its lanes from
// several rows.

#include <optional>

#include "codegen/schedule/cost.h"
#include "codegen/schedule/nest_builder.h"

namespace kroton::codegen {

struct InterleavedMap {
  /// Empty unless the kernel is such a map.
  static std::optional<InterleavedMap> of(Kernel kernel, const ScheduleContext& context);

  /// Stores some rows, which must begin at a multiple of `lanes`, and end at one or at the last row. `outer` is the
  /// flat position along the axes before the row axis.
  void store(NestBuilder& nest, Range rows, Scalar outer) const;
  std::string description() const;

  Kernel map;
  int row_axis;
  /// The elements in a row.
  std::int64_t width;
  int lanes;
  double cycles_per_point;
};

}  // namespace kroton::codegen
