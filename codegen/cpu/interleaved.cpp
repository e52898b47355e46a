#include "codegen/cpu/interleaved.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "codegen/cpu/schedules.h"
#include "codegen/cpu/walk.h"

namespace kroton::codegen {
namespace {

constexpr std::int64_t max_last_extent = 8;
constexpr std::int64_t max_row_width = 16;

AxisSet axes_after(const Kernel& map, int axis) { return map.all_axes() & ~(axis_bit(axis + 1) - 1); }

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

std::optional<InterleavedMap> InterleavedMap::of(Kernel kernel, const ScheduleContext& context) {
  if (kernel.inner != 0 || kernel.rank() < 2 ||
      kernel.extents.back().as_integer().value_or(max_last_extent + 1) > max_last_extent)
    return std::nullopt;
  read_planes_apart(kernel);
  const PointCost cost(kernel, context.target);
  // A row may have several short axes, as a small matrix does.
  int rows = kernel.rank() - 2;
  const auto count_after = [&](int axis) { return kernel.count(axes_after(kernel, axis)).as_integer(); };
  while (rows > 0 && count_after(rows - 1).value_or(max_row_width + 1) <= max_row_width) --rows;
  const std::vector<int> in_row = axes_in(axes_after(kernel, rows));
  const std::int64_t width = count_after(rows).value();
  const auto is_in_order = [&](const Store& store) {
    return std::ranges::all_of(axes_in(axes_after(kernel, rows - 1)),
                               [&](int axis) { return constant_stride(store.offset, axis) == count_after(axis); });
  };
  const auto is_close = [&](Scalar offset) {
    return std::ranges::all_of(in_row, [&](int axis) { return is_near(offset, axis); }) &&
           (is_near(offset, rows) || std::abs(constant_stride(offset, rows).value_or(2 * width + 1)) <= 2 * width);
  };
  if (kernel.extents.back().as_integer() >= cost.lanes || 2 * context.estimate(kernel.extents[rows]) < cost.lanes ||
      !is_worth_copying(kernel, cost, width, context) || !std::ranges::all_of(kernel.stores, is_in_order) ||
      !std::ranges::all_of(cost.offsets, is_close))
    return std::nullopt;
  return InterleavedMap{std::move(kernel), rows, width, cost.lanes, (cost.instructions / 2.0 + 1) / cost.lanes};
}

void InterleavedMap::store(NestBuilder& nest, Range rows, Scalar outer) const {
  // That many rows fill `width` vectors.
  const auto store_rows = [&](int count) {
    std::vector<Assignment> assignments;
    for (std::int64_t vector = 0; vector < width; ++vector) {
      const Scalar element = nest.lane() + vector * count;
      std::vector<Scalar> positions =
          locate(map, axes_after(map, row_axis), element % width, locate(map, axis_bit(row_axis) - 1, outer));
      positions[row_axis] = map.pool().index(row_axis) + element / width;
      ScalarRewriter here = index_replacer(std::move(positions));
      for (const Store& one : map.stores) assignments.push_back(assignment_for(one, std::ref(here)));
    }
    nest.write(count, std::move(assignments));
  };
  nest.sweep(row_axis, rows, map.extents[row_axis], std::array{lanes}, store_rows, false);
}

std::string InterleavedMap::description() const { return fmt::format("vectors of {} across rows of {}", lanes, width); }

bool try_schedule_interleaved(const Kernel& map, const ScheduleContext& context) {
  const std::optional<InterleavedMap> found = InterleavedMap::of(map, context);
  if (!found) return false;
  context.choices.push_back(found->description());
  NestBuilder nest(map.pool(), context);
  constexpr int rows_per_unit = 1024;
  const Scalar rows = map.extents[found->row_axis];
  const Scalar strips = ceil_div(rows, rows_per_unit);
  const Scalar units = map.count(axis_bit(found->row_axis) - 1) * strips;
  const Scalar tasks = min(affordable_tasks(map.count(map.all_axes()), found->cycles_per_point), units);
  nest.loop(even_part(units, tasks, nest.task()), 1, [&](Scalar unit) {
    const Scalar begin = unit % max(strips, 1) * rows_per_unit;
    found->store(nest, {begin, min(begin + rows_per_unit, rows)}, unit / max(strips, 1));
  });
  nest.finish(tasks, false);
  return true;
}

}  // namespace kroton::codegen
