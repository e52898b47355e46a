// Scatters whose points may collide. Nothing is atomic, so that every run adds the points up in the same order.

#include <limits>

#include "codegen/gpu/schedules.h"
#include "codegen/gpu/sort.h"
#include "codegen/schedule/partial_sums.h"

namespace kroton::codegen::gpu {
namespace {

/// Points with different outer positions never collide. So each outer position gets a thread, which takes the points
/// along the inner axes in order.
void scatter_in_order(const Kernel& kernel, const ScheduleContext& context) {
  for_each_number(kernel.count(kernel.outer()), context, [&](Grid& grid, Scalar outer) {
    grid.loop({outer.like(0), kernel.count(kernel.inner)}, 1, [&](Scalar inner) {
      grid.write(
          1, assignments_at(kernel.stores, locate(kernel, kernel.inner, inner, locate(kernel, kernel.outer(), outer))));
    });
  });
}

/// For many points and a small target, such as a histogram's. Each part of the points is added into a copy of the
/// target, and the copies are then added up.
void scatter_into_copies(const Kernel& kernel, const Store& store, Scalar parts, const ScheduleContext& context) {
  ScalarPool& pool = kernel.pool();
  const Scalar size = context.program.buffers[store.buffer].count;
  const DType dtype = total_dtype(Combine::Add, store.value.dtype());
  const BufferId copies = context.program.add_buffer(dtype, parts * size);
  // -0 is what leaves every float as it is.
  const Scalar nothing = is_float(dtype) ? pool.constant(dtype, -0.0) : pool.constant(dtype, 0);
  gpu::schedule_map({.extents = {parts * size}, .stores = {{copies, pool.index(0), nothing}}}, context);

  const Scalar width = max(kernel.count(kernel.outer()), 1);
  for_each_number(parts * kernel.count(kernel.outer()), context, [&](Grid& grid, Scalar number) {
    const Scalar part = number / width;
    grid.loop({part.like(0), ceil_div(kernel.count(kernel.inner) - part, parts)}, 1, [&](Scalar turn) {
      ScalarRewriter there = index_replacer(
          locate(kernel, kernel.inner, part + turn * parts, locate(kernel, kernel.outer(), number - part * width)));
      grid.write(1, {{copies, part * size + there(store.offset), there(store.value), true}});
    });
  });

  // A sum starts at +0, but an element to which no point has come must keep a -0. So a second reduction finds those.
  const BufferId totals = context.program.add_buffer(dtype, size);
  const BufferId are_hit = context.program.add_buffer(DType::Bool, size);
  const Scalar copied = pool.load(dtype, copies, pool.index(0) * size + pool.index(1));
  const Scalar is_hit = is_float(dtype) ? ~is_absent(copied) : copied != 0;
  gpu::schedule_reduction(
      {.extents = {parts, size},
       .inner = axis_bit(0),
       .stores = {{totals, pool.index(1), copied, Combine::Add}, {are_hit, pool.index(1), is_hit, Combine::Max}}},
      context);
  const Scalar place = pool.index(0);
  const Scalar before = cast(pool.load(store.value.dtype(), store.buffer, place), dtype);
  const Scalar after = select(pool.load(DType::Bool, are_hit, place), before + pool.load(dtype, totals, place), before);
  gpu::schedule_map({.extents = {size}, .stores = {{store.buffer, place, after}}}, context);
}

/// Once the points are sorted by their destination, the first of those that collide handles them all. So that no thread
/// has very many, each *chunk* of sorted points that all collide is added up beforehand.
class SortedScatter {
 public:
  SortedScatter(const Kernel& kernel, const Store& store, const SortedLines& sorted, const ScheduleContext& context)
      : kernel_(kernel), store_(store), sorted_(sorted), context_(context), width_(kernel.count(kernel.outer())) {}

  void schedule() {
    if (store_.combine == Combine::Add) add_up_chunks();
    for_each_pair(sorted_.length, [&](Grid& grid, Scalar first, Scalar outer) {
      grid.when((first == 0) | ~collide(max(first - 1, 0), first), [&] { handle_run(grid, first, outer); });
    });
  }

 private:
  static constexpr int chunk = 64;

  Scalar collide(Scalar a, Scalar b) const { return sorted_.key_at(a) == sorted_.key_at(b); }
  Scalar at(Scalar place, Scalar outer, Scalar x) const {
    return index_replacer(
        locate(kernel_, kernel_.inner, sorted_.position_at(place), locate(kernel_, kernel_.outer(), outer)))(x);
  }
  DType dtype() const { return total_dtype(Combine::Add, store_.value.dtype()); }

  /// A kernel with a thread for each number below `count` at each outer position.
  void for_each_pair(Scalar count, const std::function<void(Grid&, Scalar, Scalar)>& body) const {
    const Kernel pairs{.extents = {count, width_}, .stores = {store_}};
    for_each_number(count * width_, context_, [&](Grid& grid, Scalar number) {
      const std::vector<Scalar> pair = locate(pairs, pairs.all_axes(), number);
      body(grid, pair[0], pair[1]);
    });
  }

  void add_up_chunks() {
    const Scalar chunks = sorted_.length / chunk;
    chunk_totals_ = context_.program.add_buffer(dtype(), max(chunks * width_, 1));
    for_each_pair(chunks, [&](Grid& grid, Scalar number, Scalar outer) {
      const Scalar first = number * chunk;
      const Scalar zero = first.like(0);
      grid.when(collide(first, first + (chunk - 1)), [&] {
        const BufferId total = grid.local(dtype(), 1);
        grid.write(1, {{total, zero, at(first, outer, store_.value)}});
        grid.loop({first + 1, first + chunk}, 1,
                  [&](Scalar place) { grid.write(1, {{total, zero, at(place, outer, store_.value), true}}); });
        grid.write(1, {{chunk_totals_, number * width_ + outer, grid.reload(total, zero)}});
      });
    });
  }

  void handle_run(Grid& grid, Scalar first, Scalar outer) const {
    const Scalar zero = first.like(0);
    // Most runs are short, and a search among the next few places finds their end.
    constexpr int short_halvings = 3;
    const Scalar near = min(first + ((1 << short_halvings) - 1), sorted_.length);
    const Scalar is_long = collide(near - 1, first);
    const Scalar end = bisect(grid, {first, select(is_long, sorted_.length, near)},
                              select(is_long, doublings_to_reach(sorted_.length) + 1, short_halvings),
                              [&](Scalar place) { return collide(place, first); });
    const Scalar offset = at(first, outer, store_.offset);
    if (store_.combine == Combine::Assign)
      return grid.write(1, {{store_.buffer, offset, at(end - 1, outer, store_.value)}});

    const BufferId total = grid.local(dtype(), 1);
    const auto add_points = [&](Range places) {
      grid.loop(places, 1, [&](Scalar place) { grid.write(1, {{total, zero, at(place, outer, store_.value), true}}); });
    };
    const Scalar head_end = min((first + (chunk - 1)) & -chunk, end);
    const Scalar tail = max(end & -chunk, head_end);
    grid.write(1, {{total, zero, grid.reload(store_.buffer, offset)}});
    add_points({first, head_end});
    grid.loop({head_end, tail}, chunk, [&](Scalar place) {
      grid.write(1, {{total, zero, kernel_.pool().load(dtype(), chunk_totals_, place / chunk * width_ + outer), true}});
    });
    add_points({tail, end});
    grid.write(1, {{store_.buffer, offset, grid.reload(total, zero)}});
  }

  const Kernel& kernel_;
  const Store& store_;
  const SortedLines& sorted_;
  const ScheduleContext& context_;
  Scalar width_;
  BufferId chunk_totals_ = -1;
};

/// How many copies of the target the store should add into. It is undefined if the points should be sorted instead.
Scalar affordable_copies(const Kernel& kernel, const Store& store, const ScheduleContext& context) {
  constexpr std::int64_t min_points_per_thread = 16;
  constexpr std::int64_t max_points_per_thread = 1024;
  const Scalar size = context.program.buffers[store.buffer].count;
  const Scalar points = kernel.count(kernel.inner);
  if (store.combine != Combine::Add || store.value.dtype() == DType::Bool || !size.is_constant()) return {};
  // The copies have at most twice as many elements as the kernel has points.
  const Scalar copies = max(min(2 * kernel.count(kernel.all_axes()) / max(size, 1), points / min_points_per_thread), 1);
  return context.estimate(points / copies) <= max_points_per_thread && context.estimate(copies) > 1 ? copies : Scalar();
}

}  // namespace

void schedule_scatter(const Kernel& kernel, const ScheduleContext& context) {
  constexpr std::int64_t max_points_in_order = 64;
  if (kernel.count(kernel.inner).as_integer().value_or(max_points_in_order + 1) <= max_points_in_order) {
    context.choices.emplace_back("points in order");
    return scatter_in_order(kernel, context);
  }

  // Whether two points collide does not depend on their position along the outer axes, so one line is enough to sort.
  Kernel one_line = kernel;
  for (const int axis : axes_in(kernel.outer())) one_line.extents[axis] = min(kernel.extents[axis], 1);
  std::optional<SortedLines> sorted;
  Scalar sorted_by;
  for (const Store& store : kernel.stores) {
    const Scalar copies = affordable_copies(kernel, store, context);
    context.choices.emplace_back(copies.defined() ? "copies of the target" : "points sorted by place");
    if (copies.defined()) {
      scatter_into_copies(kernel, store, copies, context);
      continue;
    }
    // Consecutive stores with the same offset use one sort.
    if (!sorted_by.is(store.offset)) {
      const Scalar is_small = context.program.buffers[store.buffer].count <= std::numeric_limits<std::int32_t>::max();
      sorted.emplace(one_line, cast(store.offset, is_small.as_integer() == 1 ? DType::Int32 : DType::Int64), context);
      sorted_by = store.offset;
    }
    SortedScatter(kernel, store, *sorted, context).schedule();
  }
}

}  // namespace kroton::codegen::gpu
