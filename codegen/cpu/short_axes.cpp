// What the CPU does with axes that are too short for a vector, such as the three coordinates of a point or the taps of
// a small window.

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "codegen/cpu/schedules.h"
#include "codegen/cpu/walk.h"

namespace kroton::codegen {
namespace {

/// Of all the copies of a kernel's body together.
constexpr std::int64_t max_instructions = 256;
constexpr std::int64_t max_unrolled_terms = 32;
/// The last extent of an interleaved map, and the elements in one of its rows.
constexpr std::int64_t max_interleaved = 8;
constexpr std::int64_t max_row_width = 16;
constexpr std::int64_t min_points = 256;

bool is_worth_copying(const Kernel& kernel, const PointCost& cost, std::int64_t copies,
                      const ScheduleContext& context) {
  return context.effort == Effort::Full && cost.instructions * copies <= max_instructions &&
         context.estimate(kernel.count(kernel.all_axes())) >= min_points;
}

/// Replaces each load that takes the elements of a row from planes that lie far apart. It becomes a choice among one
/// load for each plane.
void read_planes_apart(Kernel& map) {
  const int last = map.rank() - 1;
  ScalarMap<Scalar> choices;
  for (const Scalar load : accesses_of(map.expressions())) {
    const Scalar offset = load.operand(0);
    if (is_near(offset, last) || !is_near(offset, last - 1) || !stride_along(offset, last)) continue;
    Scalar choice;
    for (std::int64_t plane = 0; plane < map.extents[last].as_integer(); ++plane) {
      const Scalar own = index_replacer(locate(map, axis_bit(last), offset.like(plane)))(load);
      choice = choice.defined() ? select(map.pool().index(last) == plane, own, choice) : own;
    }
    if (choice.defined()) choices[load.node()] = choice;
  }
  map.transform_expressions(load_replacer(std::move(choices)));
}

}  // namespace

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

bool try_schedule_interleaved(Kernel map, const ScheduleContext& context) {
  if (map.rank() < 2 || map.extents.back().as_integer().value_or(max_interleaved + 1) > max_interleaved) return false;
  read_planes_apart(map);
  const PointCost cost(map, context.target);
  // A row may have several short axes, as a small matrix does.
  int rows = map.rank() - 2;
  const auto after = [&](int axis) { return map.all_axes() & ~(axis_bit(axis + 1) - 1); };
  while (rows > 0 && map.count(after(rows - 1)).as_integer().value_or(max_row_width + 1) <= max_row_width) --rows;
  const std::vector<int> in_row = axes_in(after(rows));
  const std::int64_t width = map.count(after(rows)).as_integer().value();
  const auto is_in_order = [&](const Store& store) {
    return std::ranges::all_of(axes_in(after(rows) | axis_bit(rows)), [&](int axis) {
      return constant_stride(store.offset, axis) == map.count(after(axis)).as_integer();
    });
  };
  const auto is_close = [&](Scalar offset) {
    return std::ranges::all_of(in_row, [&](int axis) { return is_near(offset, axis); }) &&
           (is_near(offset, rows) || std::abs(constant_stride(offset, rows).value_or(2 * width + 1)) <= 2 * width);
  };
  if (map.extents.back().as_integer() >= cost.lanes || 2 * context.estimate(map.extents[rows]) < cost.lanes ||
      !is_worth_copying(map, cost, width, context) || !std::ranges::all_of(map.stores, is_in_order) ||
      !std::ranges::all_of(cost.offsets, is_close))
    return false;

  context.choices.push_back(fmt::format("vectors of {} across rows of {}", cost.lanes, width));
  ScalarPool& pool = map.pool();
  NestBuilder nest(pool, context);
  const AxisSet others = axis_bit(rows) - 1;
  constexpr int rows_per_unit = 1024;
  const Scalar strips = ceil_div(map.extents[rows], rows_per_unit);
  const Scalar units = map.count(others) * strips;
  const Scalar tasks =
      min(affordable_tasks(map.count(map.all_axes()), (cost.instructions / 2.0 + 1) / cost.lanes), units);
  nest.loop(even_part(units, tasks, nest.task()), 1, [&](Scalar unit) {
    const Scalar begin = unit % max(strips, 1) * rows_per_unit;
    const Range strip{begin, min(begin + rows_per_unit, map.extents[rows])};
    nest.sweep(
        rows, strip, map.extents[rows], std::array{cost.lanes},
        [&](int lanes) {
          // That many rows fill `width` vectors.
          std::vector<Assignment> assignments;
          for (std::int64_t vector = 0; vector < width; ++vector) {
            const Scalar element = nest.lane() + vector * lanes;
            std::vector<Scalar> positions =
                locate(map, after(rows), element % width, locate(map, others, unit / max(strips, 1)));
            positions[rows] = pool.index(rows) + element / width;
            ScalarRewriter here = index_replacer(std::move(positions));
            for (const Store& store : map.stores) assignments.push_back(assignment_for(store, std::ref(here)));
          }
          nest.write(lanes, std::move(assignments));
        },
        false);
  });
  nest.finish(tasks, false);
  return true;
}

}  // namespace kroton::codegen
