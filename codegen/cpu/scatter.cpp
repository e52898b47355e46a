// Scatters whose points may collide. A *place* is what one point along the inner axes writes to: an element for each
// point along the outer axes. There are three schedules, which all take time and memory in proportion to the points:
//
// - In general each task takes all the points in order, for its own part of every place. If the points come grouped by
//   their places, each task takes some of the groups instead.
// - Points that add into a small target are divided among tasks, each of which has a copy of the target.
// - A float32 element that receives many terms would lose digits, and in the end stop growing. So such copies are
//   float64. For a larger target, the points that go to each place are counted first, and only crowded places get
//   float64 totals.

#include <algorithm>
#include <limits>

#include "codegen/cpu/reduction.h"
#include "codegen/cpu/schedules.h"

namespace kroton::codegen {
namespace {

Scalar one_if(Scalar condition) { return cast(condition, DType::Int64); }
Scalar has_points(const Kernel& kernel) { return kernel.count(kernel.all_axes()) > 0; }

/// Vectors may run only along the last axis, because any other axis would change the order of the points.
Walk walk_in_order(const Kernel& kernel, const ScheduleContext& context, NestBuilder& nest) {
  return {kernel, context, nest, axis_bit(kernel.rank() - 1)};
}

/// Gives each task a part of every place, and returns the number of tasks.
Scalar divide_places(const Kernel& kernel, const NestBuilder& nest, Walk& walk) {
  const int last = kernel.rank() - 1;
  if (contains(kernel.inner, last)) return walk.divide(kernel.outer());
  // Cores fetch cache lines in pairs. A task that gets less than two pairs spends most of its time finding its places.
  const std::int64_t pair = 2 * cache_line_bytes / size_of(kernel.stores.front().value.dtype());
  const Scalar pairs = kernel.extents[last] / pair;
  const Scalar tasks = max(min(min(walk.affordable_tasks(), max(pairs / 4 * 2, 2)), pairs), 1);
  if (tasks.as_integer() == 1) return tasks;
  const Range own = even_part(ceil_div(kernel.extents[last], pair), tasks, nest.task());
  walk.restrict_to_multiples(last, {own.begin * pair, min(own.end * pair, kernel.extents[last])}, pair);
  return tasks;
}

/// The first point from `point` on that goes to another place than the point before it. The kernel has one axis.
Scalar start_of_group(const Kernel& kernel, NestBuilder& nest, Scalar point) {
  const auto place = [&](Scalar at) { return index_replacer({at})(kernel.stores.front().offset); };
  const Scalar zero = point.like(0);
  const Scalar start = nest.reload(nest.local(DType::Int64, 1), zero);
  const Scalar is_found = nest.reload(nest.local(DType::Bool, 1), zero);
  nest.write(1, {{start.buffer(), zero, point}});
  nest.when(point > 0, [&] {
    nest.loop_until({point, kernel.extents.front()}, is_found, [&](Scalar at) {
      const Scalar differs = place(at) != place(at - 1);
      nest.write(1, {{start.buffer(), zero, at + one_if(~differs)}, {is_found.buffer(), zero, differs}});
    });
  });
  return start;
}

/// Gives each task the points of some places, which follow each other, and returns the number of tasks.
Scalar divide_groups(const Kernel& kernel, NestBuilder& nest, Walk& walk) {
  const Scalar tasks = walk.affordable_tasks();
  if (tasks.as_integer() == 1) return tasks;
  const Range even = even_part(kernel.extents.front(), tasks, nest.task());
  walk.restrict_to_multiples(0, {start_of_group(kernel, nest, even.begin), start_of_group(kernel, nest, even.end)}, 1);
  return tasks;
}

void store_in_order(const Kernel& kernel, const ScheduleContext& context, Scalar runs) {
  NestBuilder nest(kernel.pool(), context);
  Walk walk = walk_in_order(kernel, context, nest);
  const auto has_same_place = [&](const Store& store) { return store.offset.is(kernel.stores.front().offset); };
  const bool by_groups =
      kernel.has_sorted_places && kernel.rank() == 1 && std::ranges::all_of(kernel.stores, has_same_place);
  const Scalar tasks = by_groups ? divide_groups(kernel, nest, walk) : divide_places(kernel, nest, walk);
  walk.store_everywhere();
  nest.finish(tasks * one_if(runs & has_points(kernel)), walk.is_tiny());
}

/// How many copies of the target are worth making and adding up. The kernel has one store.
Scalar affordable_copies(const Kernel& kernel, const ScheduleContext& context) {
  constexpr std::int64_t min_terms_per_element = 16;
  const Scalar terms = kernel.count(kernel.all_axes());
  const Scalar size = context.program.buffers[kernel.stores.front().buffer].count;
  const Scalar most = min(terms / max(size * min_terms_per_element, 1), kernel.extents[axes_in(kernel.inner).front()]);
  return max(min(affordable_tasks(terms, 1), most & ~1), 1);
}

/// The kernel has one store, which adds. It does nothing unless `runs` holds.
void add_into_copies(const Kernel& kernel, const ScheduleContext& context, Scalar runs) {
  runs = runs & has_points(kernel);
  if (runs.as_integer() == 0) return;
  ScalarPool& pool = kernel.pool();
  const Store& store = kernel.stores.front();
  const Scalar size = select(runs, context.program.buffers[store.buffer].count, 0);
  const Scalar parts = affordable_copies(kernel, context);
  const PartialSums copies(context.program, Combine::Add, total_dtype(Combine::Add, store.value.dtype()), size, parts);
  const Scalar element = pool.index(0) + pool.index(lane_axis);
  const std::array widths{context.target.lanes(copies.dtype())};

  // A copy starts at -0, the one zero that leaves the marks of a masked derivative as they are.
  NestBuilder adding(pool, context);
  adding.sweep(0, {size.like(0), size}, size, widths, [&](int lanes) {
    adding.write(lanes,
                 {{copies.buffer(), copies.offset(adding.task(), element), pool.constant(copies.dtype(), -0.0)}});
  });
  Kernel own = kernel;
  own.stores = {
      {copies.buffer(), copies.offset(adding.task(), store.offset), cast(store.value, copies.dtype()), Combine::Add}};
  Walk walk = walk_in_order(own, context, adding);
  const int axis = axes_in(kernel.inner).front();
  const Range units = even_part(ceil_div(kernel.extents[axis], walk.granule(axis)), parts, adding.task());
  walk.restrict(axis, {units.begin * walk.granule(axis), min(units.end * walk.granule(axis), kernel.extents[axis])});
  walk.store_everywhere();
  adding.finish(parts * one_if(runs), false);

  NestBuilder combining(pool, context);
  const Scalar total = combining.reload(combining.local(copies.dtype(), widths.front()), combining.lane());
  const Scalar tasks = affordable_tasks(size * parts, cycles_per_partial_sum / widths.front());
  const Range vectors = even_part(ceil_div(size, widths.front()), tasks, combining.task());
  const Range elements{vectors.begin * widths.front(), min(vectors.end * widths.front(), size)};
  combining.sweep(0, elements, size, widths, [&](int lanes) {
    combining.write(lanes, {{total.buffer(), combining.lane(), combining.reload(store.buffer, element)}});
    combining.loop({size.like(0), parts}, 1, [&](Scalar part) {
      combining.write(lanes, {{total.buffer(), combining.lane(), total + copies.load(part, element)}});
    });
    combining.write(lanes, {{store.buffer, element, total}});
  });
  combining.finish(tasks * one_if(runs), false);
}

/// The schedule with float64 totals for crowded places. The kernel must have one store, which adds float32 values.
class CrowdedScatter {
 public:
  CrowdedScatter(const Kernel& kernel, const ScheduleContext& context)
      : kernel_(kernel),
        context_(context),
        pool_(kernel.pool()),
        nest_(pool_, context),
        store_(kernel.stores.front()),
        zero_(pool_.integer(0)) {}

  /// It does nothing unless `runs` holds.
  void build(Scalar runs) {
    runs = runs & has_points(kernel_);
    if (runs.as_integer() == 0) return;
    const Scalar points = kernel_.count(kernel_.inner);
    const Scalar counted = select(runs & (points > max_terms_per_total), points, 0);
    last_points_ = context_.program.add_buffer(DType::UInt32, counted);
    counts_ = context_.program.add_buffer(DType::Int32, counted);
    crowded_ = context_.program.add_buffer(DType::Int64, pool_.integer(1));
    const Scalar width = kernel_.count(kernel_.outer());
    totals_ = context_.program.add_buffer(DType::Float64, counted / max_terms_per_total * width);

    nest_.write(1, {{crowded_, zero_, zero_}});
    nest_.when(counted > 0, [&] { nest_.when(may_be_crowded(counted), [&] { count_points(counted); }); });
    nest_.loop({zero_, nest_.reload(crowded_, zero_) * width}, 1,
               [&](Scalar offset) { nest_.write(1, {{totals_, offset, pool_.constant(DType::Float64, -0.0)}}); });
    nest_.finish(one_if(runs), false);
    add_points(runs);
  }

 private:
  /// The offset of the first element of a point's place.
  Scalar place() const {
    std::vector<Scalar> first(kernel_.rank());
    for (const int axis : axes_in(kernel_.outer())) first[axis] = zero_;
    return index_replacer(first)(store_.offset);
  }

  /// Counts the points by a hash of their places. That takes one pass over a small table, and can only overcount.
  Scalar may_be_crowded(Scalar counted) {
    constexpr std::int64_t points_per_bucket = 32;
    constexpr std::uint64_t golden_ratio = 0x9E3779B97F4A7C15;
    const Scalar bits = max(doublings_to_reach(counted / points_per_bucket), 1);
    const Scalar bucket =
        cast((cast(place(), DType::UInt64) * golden_ratio) >> cast(64 - bits, DType::UInt64), DType::Int64);
    const Scalar count = nest_.reload(last_points_, bucket);
    const Scalar most = nest_.reload(nest_.local(DType::UInt32, 1), zero_);
    nest_.write(1, {{most.buffer(), zero_, zero_}});
    nest_.loop({zero_, 1 << bits}, 1, [&](Scalar number) { nest_.write(1, {{last_points_, number, zero_}}); });
    Walk(kernel_, context_, nest_, 0).loops(kernel_.inner, 1, [&](int) {
      nest_.write(1, {{last_points_, bucket, count + 1}, {most.buffer(), zero_, max(count, most)}});
    });
    return most >= max_terms_per_total;
  }

  /// The first element of each place temporarily holds a mark, so that no table of the target's size is needed.
  void count_points(Scalar counted) {
    std::vector<Scalar> backwards(kernel_.rank());
    for (const int axis : axes_in(kernel_.inner)) backwards[axis] = kernel_.extents[axis] - 1 - pool_.index(axis);
    const Scalar place = this->place();
    const Scalar point = kernel_.position(kernel_.inner);
    const Scalar borrowed = nest_.reload(store_.buffer, place);
    const BufferId saved = context_.program.add_buffer(DType::Float32, counted);
    Walk walk(kernel_, context_, nest_, 0);

    walk.loops(kernel_.inner, 1, [&](int) {
      const Scalar mark = bitcast(cast(point, DType::UInt32), DType::Float32);
      nest_.write(1, {{saved, point, borrowed}, {store_.buffer, place, mark}, {counts_, point, zero_}});
    });
    walk.loops(kernel_.inner, 1, [&](int) {
      const Scalar last = cast(bitcast(borrowed, DType::UInt32), DType::Int64);
      const Scalar count = cast(nest_.reload(counts_, last), DType::Int64);
      const Scalar crowded = nest_.reload(crowded_, zero_);
      const Scalar overflows = count == max_terms_per_total;
      nest_.write(1, {{last_points_, point, last},
                      {counts_, last, select(overflows, ~crowded, select(count < 0, count, count + 1))},
                      {crowded_, zero_, crowded + cast(overflows, DType::Int64)}});
    });
    // Among points that collide, only the first has saved the original element. So restore in reverse order.
    ScalarRewriter reversed = index_replacer(backwards);
    walk.loops(kernel_.inner, 1,
               [&](int) { nest_.write(1, {{store_.buffer, reversed(place), nest_.reload(saved, reversed(point))}}); });
  }

  void add_points(Scalar runs) const {
    NestBuilder nest(pool_, context_);
    const Scalar is_crowded = pool_.load(DType::Int64, crowded_, zero_) > 0;
    Walk in_order = walk_in_order(kernel_, context_, nest);
    const Scalar tasks = divide_places(kernel_, nest, in_order);
    nest.when(~is_crowded, [&] { in_order.store_everywhere(); });
    nest.when(is_crowded, [&] {
      // Each point must be looked up, so no vector runs along the points.
      Walk walk(kernel_, context_, nest, kernel_.outer() & axis_bit(kernel_.rank() - 1));
      walk.cover_same_part(in_order);
      add_with_totals(nest, walk);
    });
    nest.finish(tasks * one_if(runs), false);
  }

  void add_with_totals(NestBuilder& nest, Walk& walk) const {
    const auto over_place = [&](const Assignment& assignment) {
      walk.loops(kernel_.outer(), 1, [&](int lanes) { nest.write(lanes, {assignment}); });
    };
    const Scalar point = kernel_.position(kernel_.inner);
    const Scalar last = cast(nest.reload(last_points_, point), DType::Int64);
    const BufferId held = nest.local(DType::Int64, 1);
    const Scalar count = nest.reload(held, zero_);
    const Assignment plain = walk.assignment(store_);
    const Scalar total = walk.for_lanes(~count * kernel_.count(kernel_.outer()) + kernel_.position(kernel_.outer()));
    walk.loops(kernel_.inner, 1, [&](int) {
      nest.write(1, {{held, zero_, nest.reload(counts_, last)}});
      nest.when(count >= 0, [&] { over_place(plain); });
      nest.when(count < 0, [&] {
        over_place({totals_, total, plain.value, true});
        nest.when(last == point, [&] {
          const Scalar before = cast(nest.reload(store_.buffer, plain.offset), DType::Float64);
          over_place({store_.buffer, plain.offset, before + nest.reload(totals_, total)});
        });
      });
    });
  }

  const Kernel& kernel_;
  const ScheduleContext& context_;
  ScalarPool& pool_;
  NestBuilder nest_;
  const Store& store_;
  Scalar zero_;
  /// For each point, the last point that goes to the same place.
  BufferId last_points_ = 0;
  /// Indexed by that last point: how many points go to the place. For a crowded place, it is instead the bitwise
  /// complement of the place's number among the crowded places.
  BufferId counts_ = 0;
  /// How many places are crowded.
  BufferId crowded_ = 0;
  BufferId totals_ = 0;
};

/// Returns false, and does nothing, unless the kernel's one store needs wider totals or gains from copies.
bool try_schedule_sums(const Kernel& kernel, const ScheduleContext& context) {
  const Store& store = kernel.stores.front();
  const Scalar points = kernel.count(kernel.inner);
  const Scalar has_many = points > max_terms_per_total;
  if (store.combine != Combine::Add || store.value.dtype() == DType::Bool || has_many.as_integer() == 0) return false;
  // Other parts of a fork may be changing their own rows of the target, which a copy would write over.
  const Scalar may_copy = has_many & !context.is_in_fork;
  const Scalar gains = may_copy & (affordable_copies(kernel, context) > 1);
  if (store.value.dtype() != DType::Float32) {
    if (context.estimate(select(gains, points.like(2), 1)) == 1) return false;
    context.choices.emplace_back("copies of the target");
    add_into_copies(kernel, context, gains);
    store_in_order(kernel, context, ~gains);
    return true;
  }
  // Counting marks each place with the 32-bit number of a point.
  const Scalar is_small = (context.program.buffers[store.buffer].count <= 2 * points) |
                          (points > std::numeric_limits<std::uint32_t>::max());
  const Scalar copies = gains | (may_copy & is_small);
  context.choices.emplace_back(copies.as_integer() == 1 ? "copies of the target, with float64 totals"
                                                        : "points in order, with float64 totals");
  add_into_copies(kernel, context, copies);
  CrowdedScatter(kernel, context).build(~copies);
  return true;
}

}  // namespace

void schedule_scatter(const Kernel& kernel, const ScheduleContext& context) {
  if (kernel.inner == 0) return schedule_map(kernel, context);
  Kernel plain = kernel;
  plain.stores.clear();
  for (const Store& store : kernel.stores) {
    Kernel alone = kernel;
    alone.stores = {store};
    if (!try_schedule_sums(alone, context)) plain.stores.push_back(store);
  }
  if (plain.stores.empty()) return;
  context.choices.emplace_back("points in order");
  store_in_order(plain, context, kernel.pool().constant(DType::Bool, true));
}

}  // namespace kroton::codegen
