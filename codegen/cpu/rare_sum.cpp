// The schedule for sums in which few terms count, as in the gradient of a distance to the nearest point. It clears the
// results, searches the flags that mark those terms a vector at a time, and adds each term that it finds to memory.

#include <algorithm>

#include "codegen/cpu/reduction.h"
#include "codegen/cpu/schedules.h"
#include "codegen/schedule/rare_terms.h"

namespace kroton::codegen {
namespace {

constexpr int flags_per_search = 32;
constexpr double cycles_per_flag = 0.1;

/// `flag` runs through memory along `search_axis`.
void add_rare_terms(const Kernel& sums, Scalar flag, int search_axis, const ScheduleContext& context) {
  ScalarPool& pool = sums.pool();
  NestBuilder nest(pool, context);
  std::vector<Range> ranges;
  for (const Scalar extent : sums.extents) ranges.push_back({pool.integer(0), extent});
  Scalar tasks = cast(sums.count(sums.all_axes()) > 0, DType::Int64);
  if (const std::vector<int> divisible = axes_in(flag.axes() & sums.outer()); !divisible.empty()) {
    const int axis = divisible.front();
    const int granule = axis == search_axis ? flags_per_search : 1;
    const Scalar units = ceil_div(sums.extents[axis], granule);
    tasks = tasks * min(affordable_tasks(sums.count(flag.axes()), cycles_per_flag), units);
    const Range own = even_part(units, max(tasks, 1), nest.task());
    ranges[axis] = {own.begin * granule, min(own.end * granule, sums.extents[axis])};
  }

  const Scalar first = pool.index(search_axis);
  const auto add_terms_at = [&](Scalar position) {
    Kernel here = sums;
    here.transform_expressions([&](Scalar x) { return replaced(replaced(x, flag, flag.like(true)), first, position); });
    Walk walk(here, context, nest, sums.outer() & ~flag.axes());
    walk.loops(sums.all_axes() & ~flag.axes(), 1, [&](int lanes) {
      std::vector<Assignment> assignments;
      for (const Store& store : here.stores) {
        const Scalar offset = walk.for_lanes(store.offset);
        const Scalar total = combine(store.combine, nest.reload(store.buffer, offset), walk.for_lanes(store.value));
        assignments.push_back({store.buffer, offset, total});
      }
      nest.write(lanes, std::move(assignments));
    });
  };
  const auto search = [&](int lanes) {
    nest.when_any(lanes, replaced(flag, first, first + nest.lane()), [&] {
      nest.loop({first, first + lanes}, 1,
                [&](Scalar position) { nest.when(replaced(flag, first, position), [&] { add_terms_at(position); }); });
    });
  };
  const std::function<void(AxisSet)> over_flags = [&](AxisSet axes) {
    if (axes == 0) {
      return nest.sweep(search_axis, ranges[search_axis], sums.extents[search_axis], std::array{flags_per_search},
                        search, false);
    }
    const int axis = std::countr_zero(axes);
    nest.loop(axis, ranges[axis], 1, [&] { over_flags(axes & ~axis_bit(axis)); });
  };
  over_flags(flag.axes() & ~axis_bit(search_axis));
  nest.finish(tasks, false);
}

}  // namespace

bool try_schedule_rare_sum(const Kernel& kernel, const ScheduleContext& context) {
  const auto assigns = [](const Store& store) { return store.combine == Combine::Assign; };
  if (context.effort == Effort::Minimal || std::ranges::any_of(kernel.stores, assigns)) return false;
  const Scalar flag = rare_flag_of(kernel.stores, context.program);
  const std::vector<int> axes = axes_in(flag.defined() ? flag.axes() : 0);
  const auto search_axis = std::ranges::find_if(axes, [&](int axis) {
    return constant_stride(flag.operand(0), axis) == 1 && context.estimate(kernel.extents[axis]) >= min_rare_line;
  });
  if (search_axis == axes.end()) return false;
  context.choices.emplace_back("only the rare terms");

  // With many ties, a float32 result would get more terms than it can take.
  const auto is_narrow = [](const Store& store) { return store.value.dtype() == DType::Float32; };
  const bool needs_wider_totals = std::ranges::any_of(kernel.stores, is_narrow) &&
                                  (kernel.count(kernel.inner) <= max_terms_per_total).as_integer() != 1;
  Kernel sums = kernel;
  Kernel clearing = over_results(kernel);
  std::vector<PartialSums> totals;
  for (Store& store : sums.stores) {
    if (needs_wider_totals) {
      const PartialSums& own =
          totals.emplace_back(context.program, store.combine, total_dtype(store.combine, store.value.dtype()),
                              kernel.count(kernel.outer()), kernel.pool().integer(1));
      store = {own.buffer(), kernel.position(kernel.outer()), cast(store.value, own.dtype()), store.combine};
    }
    clearing.stores.push_back(
        {store.buffer, store.offset, identity_of(store.combine, kernel.pool(), store.value.dtype())});
  }
  schedule_combining(clearing, context);
  add_rare_terms(sums, flag, *search_axis, context);
  if (needs_wider_totals) schedule_combining(combining_kernel(kernel, totals), context);
  return true;
}

}  // namespace kroton::codegen
