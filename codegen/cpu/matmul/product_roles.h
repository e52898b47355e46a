#pragma once

#include <functional>

#include "codegen/schedule/schedule.h"

namespace kroton::codegen {

struct Factors {
  Scalar left;
  Scalar right;
  /// Where the term is 0 even beside an infinity or a NaN; undefined for nowhere. One of the factors is 0 there.
  Scalar is_skipped;

  /// `is_skipped` for other values of the factors. `locate` rewrites the parts that do not test a factor.
  Scalar is_skipped_for(Scalar left_value, Scalar right_value, const std::function<Scalar(Scalar)>& locate) const;
};

/// Nothing unless the term is a product, or a `product_unless`.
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
  std::optional<int> outer_depth;
  /// The other outer axes.
  AxisSet batches;
  /// Whether threads get different columns, and not different rows.
  bool divides_columns;
};

}  // namespace kroton::codegen
