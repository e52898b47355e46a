#pragma once

#include "codegen/schedule/schedule.h"

namespace kroton::codegen {

struct Factors {
  Scalar left;
  Scalar right;
  /// The condition under which a zero absorbs an infinity or a NaN; undefined if it never does.
  Scalar absorbs;
};

/// Nothing unless the term is a product, absorbing or not.
std::optional<Factors> factors_of(Scalar term);

/// The parts that a product's factors and axes play.
struct ProductRoles {
  /// Flattens the kernel's axes into these roles. Notes in the context how its buffers are divided among threads.
  ProductRoles(Kernel& kernel, const ScheduleContext& context);

  Factors factors;
  /// Only the left factor varies along the rows, and only the right one along the columns, which are the vectors' axis.
  int rows;
  int columns;
  /// The inner loop's axis, and the other inner axis if there is one.
  int depth;
  std::optional<int> laps;
  /// The other outer axes.
  AxisSet batches;
  /// Whether threads get different columns, and not different rows.
  bool divides_columns;
};

}  // namespace kroton::codegen
