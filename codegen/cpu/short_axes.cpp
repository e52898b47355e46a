// Unrolls the axes of a reduction that are too short for a vector, such as the three coordinates of a point or the taps
// of a small window.

#include <algorithm>
#include <utility>

#include "codegen/cpu/schedules.h"
#include "codegen/cpu/walk.h"

namespace kroton::codegen {
namespace {

/// Of all the copies of a kernel's body together.
constexpr std::int64_t max_instructions = 256;
constexpr std::int64_t max_unrolled_terms = 32;
constexpr std::int64_t min_points_to_unroll = 32;

}  // namespace

bool is_worth_copying(const Kernel& kernel, const PointCost& cost, std::int64_t copies,
                      const ScheduleContext& context) {
  return context.effort == Effort::Full && cost.instructions * copies <= max_instructions &&
         context.estimate(kernel.count(kernel.all_axes())) >= min_points_to_unroll;
}

void unroll_short_reduction(Kernel& kernel, const ScheduleContext& context) {
  const std::int64_t terms = kernel.count(kernel.inner).as_integer().value_or(0);
  const auto assigns = [](const Store& store) { return store.combine == Combine::Assign; };
  if (kernel.inner == 0 || terms == 0 || terms > max_unrolled_terms || std::ranges::any_of(kernel.stores, assigns))
    return;
  const PointCost cost(kernel, context.target);
  if (!is_worth_copying(kernel, cost, terms, context)) return;
  const int axis = cheapest_vectorization(kernel, cost, kernel.all_axes(), context.estimate).axis;
  if (axis >= 0 && contains(kernel.inner, axis) && 2 * terms > cost.lanes) return;

  unroll_terms(kernel);
  simplify_axes(kernel);
}

void unroll_short_results(Kernel& kernel, const ScheduleContext& context) {
  constexpr std::int64_t max_totals = 12;
  if (kernel.inner == 0 || kernel.stores.size() != 1) return;
  const PointCost cost(kernel, context.target);
  const int vector_axis = cheapest_vectorization(kernel, cost, kernel.all_axes(), context.estimate).axis;
  if (vector_axis < 0 || !contains(kernel.inner, vector_axis)) return;

  // The results must have a stream of elements in common, which is then loaded once for them all.
  const std::vector<Scalar> loads = accesses_of(kernel.expressions());
  AxisSet unrolled = 0;
  for (const int axis : axes_in(kernel.outer())) {
    const AxisSet more = unrolled | axis_bit(axis);
    const auto is_common = [&](Scalar load) { return contains(load.axes(), vector_axis) && (load.axes() & more) == 0; };
    if (kernel.count(more).as_integer().value_or(max_totals + 1) <= max_totals && std::ranges::any_of(loads, is_common))
      unrolled = more;
  }
  const std::int64_t totals = kernel.count(unrolled).as_integer().value();
  if (totals < 2 || !is_worth_copying(kernel, cost, totals, context)) return;

  const Store store = std::exchange(kernel.stores, {}).front();
  for (std::int64_t total = 0; total < totals; ++total) {
    ScalarRewriter here =
        index_replacer(locate({.extents = kernel.extents, .stores = {store}}, unrolled, store.offset.like(total)));
    kernel.stores.push_back({store.buffer, here(store.offset), here(store.value), store.combine});
  }
  for (const int axis : axes_in(unrolled)) kernel.extents[axis] = kernel.pool().integer(1);
  simplify_axes(kernel);
}

}  // namespace kroton::codegen
