#pragma once

#include "codegen/schedule/schedule.h"

namespace kroton::codegen {

struct Factors {
  Scalar left;
  Scalar right;
  /// Whether a zero absorbs an infinity or a NaN.
  bool absorbing;
};

/// The parts that a product's factors and axes play.
struct ProductRoles {
  /// Notes in the context how the product's buffers are divided among threads.
  ProductRoles(const Kernel& kernel, const ScheduleContext& context);

  Factors factors;
  /// Only the left factor varies along the rows, and only the right one along the columns, which are the vectors' axis.
  int rows;
  int columns;
  /// The longest inner axis.
  int depth;
  /// The other outer axes.
  AxisSet batches;
  /// Whether threads get different columns, and not different rows.
  bool divides_columns;
};

}  // namespace kroton::codegen
