// The GPU's schedules for sorts and scatters. The sort is a stable merge sort with a kernel for each round, in which
// every element finds its own place by bisection. A scatter whose points may collide sorts the points by their
// destination.

#include "codegen/gpu/schedules.h"
#include "codegen/schedule/sort_keys.h"

namespace kroton::codegen::gpu {
namespace {

/// The first place in the range for which `holds` is false, or the range's end, given that `holds` is true only for a
/// prefix of the range. The range must be shorter than 2^`halvings`, and its end must be positive.
Scalar bisect(Grid& grid, Range range, Scalar halvings, const std::function<Scalar(Scalar place)>& holds) {
  const Scalar zero = halvings.like(0);
  const BufferId found = grid.local(DType::Int64, 1);
  const Scalar so_far = grid.reload(found, zero);
  grid.write(1, {{found, zero, range.begin}});
  grid.loop({zero, halvings}, 1, [&](Scalar turn) {
    const Scalar tried = so_far + (1 << (halvings - 1 - turn));
    grid.write(1, {{found, zero, select((tried <= range.end) & holds(min(tried, range.end) - 1), tried, so_far)}});
  });
  return so_far;
}

/// Sorts every line of a kernel by an integer key. The buffers of keys and positions have two sides, which take turns
/// as source and destination.
class SortedLines {
 public:
  SortedLines(const Kernel& kernel, Scalar key, const ScheduleContext& context)
      : length(kernel.count(kernel.inner)),
        rounds(max(doublings_to_reach(length), 1)),
        count_(kernel.count(kernel.all_axes())),
        keys_(context.program.add_buffer(DType::Int64, 2 * count_)),
        positions_(context.program.add_buffer(DType::Int64, 2 * count_)) {
    for_each_number(count_, context, [&](Grid& grid, Scalar number) {
      grid.write(
          1, {{keys_, number, index_replacer(point_of(kernel, number))(key)}, {positions_, number, place_of(number)}});
    });
    const int round = context.new_symbol();
    context.program.steps.emplace_back(Repeat{round, rounds, false});
    for_each_number(count_, context,
                    [&](Grid& grid, Scalar number) { merge(grid, number, length.pool().symbol(round)); });
    context.program.steps.emplace_back(End());
  }

  Scalar place_of(Scalar number) const { return number % max(length, 1); }
  std::vector<Scalar> point_of(const Kernel& kernel, Scalar number) const {
    return locate(kernel, kernel.inner, place_of(number), locate(kernel, kernel.outer(), number / max(length, 1)));
  }
  /// The sorted results. `number` counts the places of all the lines, one line after another.
  Scalar key_at(Scalar number) const { return read(keys_, DType::Int64, rounds, number); }
  Scalar position_at(Scalar number) const { return read(positions_, DType::Int64, rounds, number); }

  const Scalar length;
  const Scalar rounds;

 private:
  Scalar offset_before(Scalar round, Scalar number) const { return (round & 1) * count_ + number; }
  Scalar read(BufferId buffer, DType dtype, Scalar round, Scalar number) const {
    return length.pool().load(dtype, buffer, offset_before(round, number));
  }

  void merge(Grid& grid, Scalar number, Scalar round) const {
    const Scalar place = place_of(number);
    const Scalar line = number - place;
    const Scalar run = 1 << round;
    const Scalar is_right = (place & run) != 0;
    const Scalar other_run = min((place & -run) ^ run, length);
    const Scalar key = read(keys_, DType::Int64, round, number);
    const Scalar end = bisect(grid, {other_run, min(other_run + run, length)}, round + 1, [&](Scalar other) {
      const Scalar other_key = read(keys_, DType::Int64, round, line + other);
      return select(is_right, other_key <= key, other_key < key);
    });
    const Scalar to = offset_before(round + 1, line + (place & ~run) + (end - other_run));
    grid.write(1, {{keys_, to, key}, {positions_, to, read(positions_, DType::Int64, round, number)}});
  }

  Scalar count_;
  BufferId keys_;
  BufferId positions_;
};

/// Points with different outer positions never collide. So each outer position gets a thread, which takes the points
/// along the inner axes in order.
void scatter_in_order(const Kernel& kernel, const ScheduleContext& context) {
  for_each_number(kernel.count(kernel.outer()), context, [&](Grid& grid, Scalar outer) {
    grid.loop({outer.like(0), kernel.count(kernel.inner)}, 1, [&](Scalar inner) {
      std::vector<Assignment> assignments;
      add_assignments(kernel.stores, locate(kernel, kernel.inner, inner, locate(kernel, kernel.outer(), outer)),
                      assignments);
      grid.write(1, std::move(assignments));
    });
  });
}

/// Among points that collide, the first point's thread handles them all, in order. It adds up floats in float64.
void scatter_sorted(const Kernel& kernel, const Store& store, const SortedLines& sorted,
                    const ScheduleContext& context) {
  const Scalar zero = kernel.pool().integer(0);
  const Scalar width = max(kernel.count(kernel.outer()), 1);
  for_each_number(kernel.count(kernel.all_axes()), context, [&](Grid& grid, Scalar number) {
    const Scalar first = number / width;
    const auto at = [&](Scalar place) {
      return index_replacer(locate(kernel, kernel.inner, sorted.position_at(place),
                                   locate(kernel, kernel.outer(), number - first * width)));
    };
    grid.when((first == 0) | (sorted.key_at(max(first - 1, 0)) != sorted.key_at(first)), [&] {
      const Scalar end = bisect(grid, {first, sorted.length}, sorted.rounds + 1,
                                [&](Scalar place) { return sorted.key_at(place) == sorted.key_at(first); });
      const Scalar offset = at(first)(store.offset);
      if (store.combine == Combine::Assign) return grid.write(1, {{store.buffer, offset, at(end - 1)(store.value)}});
      const BufferId total = grid.local(is_float(store.value.dtype()) ? DType::Float64 : store.value.dtype(), 1);
      grid.write(1, {{total, zero, grid.reload(store.buffer, offset)}});
      grid.loop({first, end}, 1, [&](Scalar place) { grid.write(1, {{total, zero, at(place)(store.value), true}}); });
      grid.write(1, {{store.buffer, offset, grid.reload(total, zero)}});
    });
  });
}

}  // namespace

void schedule_sort(const Kernel& kernel, const ScheduleContext& context) {
  const SortedLines sorted(kernel, stable_sort_key(kernel.term), context);
  const Store& result = kernel.stores.front();
  for_each_number(kernel.count(kernel.all_axes()), context, [&](Grid& grid, Scalar number) {
    std::vector<Scalar> point = sorted.point_of(kernel, number);
    const Scalar offset = index_replacer(point)(result.offset);
    const Scalar position = sorted.position_at(number);
    point[axes_in(kernel.inner).front()] = position;
    grid.write(1, {{result.buffer, offset, kernel.sorts_values() ? index_replacer(point)(kernel.term) : position}});
  });
}

void schedule_scatter(const Kernel& kernel, const ScheduleContext& context) {
  constexpr std::int64_t max_points_in_order = 64;
  if (kernel.count(kernel.inner).as_integer().value_or(max_points_in_order + 1) <= max_points_in_order)
    return scatter_in_order(kernel, context);

  // Whether two points collide does not depend on their position along the outer axes, so one line is enough to sort.
  Kernel one_line = kernel;
  for (const int axis : axes_in(kernel.outer())) one_line.extents[axis] = kernel.pool().integer(1);
  std::optional<SortedLines> sorted;
  Scalar sorted_by;
  for (const Store& store : kernel.stores) {
    // Consecutive stores with the same offset use one sort.
    if (!sorted_by.is(store.offset)) {
      sorted.emplace(one_line, store.offset, context);
      sorted_by = store.offset;
    }
    scatter_sorted(kernel, store, *sorted, context);
  }
}

}  // namespace kroton::codegen::gpu
