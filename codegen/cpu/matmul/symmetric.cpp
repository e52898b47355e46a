// The product of a matrix with its own transpose, such as a covariance. Only the upper triangle is multiplied out.

#include <bit>

#include "codegen/cpu/schedules.h"
#include "codegen/ir/analysis.h"
#include "codegen/schedule/partial_sums.h"
#include "codegen/schedule/product_axes.h"

namespace kroton::codegen {

bool try_schedule_symmetric_product(const Kernel& kernel, const ScheduleContext& context) {
  // A smaller triangle leaves out few tiles, and a shallower product takes no longer than mirroring does.
  constexpr std::int64_t min_extent = 96;
  const ProductAxes axes(kernel, factors_of(kernel.term).value());
  if (!std::has_single_bit(axes.left) || !std::has_single_bit(axes.right)) return false;
  const int rows = std::countr_zero(axes.left);
  const int columns = std::countr_zero(axes.right);
  ScalarPool& pool = kernel.pool();
  std::vector<Scalar> swapped(kernel.rank());
  swapped[rows] = pool.index(columns);
  swapped[columns] = pool.index(rows);
  ScalarRewriter mirrored = index_replacer(std::move(swapped));
  if (!kernel.extents[rows].is(kernel.extents[columns]) || !mirrored(kernel.term).is(kernel.term) ||
      std::min(context.estimate(kernel.extents[rows]), context.estimate(kernel.count(kernel.inner))) < min_extent)
    return false;

  context.choices.emplace_back("one triangle");
  const DType dtype = kernel.term.dtype();
  const Scalar is_upper = pool.index(rows) <= pool.index(columns);
  const BufferId triangle = context.program.add_buffer(dtype, kernel.count(kernel.outer()));
  Kernel upper = kernel;
  upper.stores = {{triangle, kernel.position(kernel.outer()), select(is_upper, pool.carried(dtype), 0)}};
  schedule_product(upper, context);

  const Scalar own = pool.load(dtype, triangle, upper.stores.front().offset);
  Kernel storing = over_results(kernel);
  storing.stores = kernel.stores;
  storing.transform_expressions(carried_replacer(select(is_upper, own, mirrored(own))));
  schedule(storing, context);
  return true;
}

}  // namespace kroton::codegen
