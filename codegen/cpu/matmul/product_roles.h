#pragma once

// How a CPU's product treats its axes: as one axis of rows, one axis of columns, and at most two axes of depth.

#include "codegen/schedule/product_axes.h"

namespace kroton::codegen {

struct ProductRoles {
  /// Flattens the kernel's axes into these roles. Records in the context how the kernel's buffers are divided among
  /// threads.
  ProductRoles(Kernel& kernel, const ScheduleContext& context);

  Factors factors;
  /// Only the left factor varies along the rows, and only the right factor varies along the columns. Vectors run along
  /// the columns.
  int rows;
  int columns;
  /// The summed axis of the innermost loop. Any other summed axes are flattened into `outer_depth`.
  int depth;
  std::optional<int> outer_depth;
  /// The other outer axes.
  AxisSet batches;
  /// Whether threads get different columns, and not different rows.
  bool divides_columns;
};

}  // namespace kroton::codegen
