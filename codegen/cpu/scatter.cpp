// Scatters whose points may collide. A single task takes all the points, which keeps them in order.
//
// A float32 element that receives many terms would lose digits, and in the end stop growing. So its total is kept in
// float64, in one of two ways. Both take time and memory in proportion to the number of points:
//
// - A target that is small compared with the number of points is copied to float64, and copied back at the end.
// - For a larger target, the points that go to each place are counted first. Only crowded places get float64 totals.
//
// A *place* is what one point along the inner axes writes to: an element for each point along the outer axes.

#include <algorithm>
#include <limits>

#include "codegen/cpu/reduction.h"
#include "codegen/cpu/schedules.h"

namespace kroton::codegen {
namespace {

/// Vectors may run only along the last axis, because any other axis would change the order of the points.
void store_in_order(const Kernel& kernel, const ScheduleContext& context, NestBuilder& nest) {
  Walk(kernel, context, nest, axis_bit(kernel.rank() - 1)).store_everywhere();
}

Scalar one_task_if_any_points(const Kernel& kernel) { return cast(kernel.count(kernel.all_axes()) > 0, DType::Int64); }

/// The schedule with float64 totals. The kernel must have one store, which adds float32 values.
class WideScatter {
 public:
  WideScatter(const Kernel& kernel, const ScheduleContext& context)
      : kernel_(kernel),
        context_(context),
        pool_(kernel.pool()),
        nest_(pool_, context),
        store_(kernel.stores.front()),
        points_(kernel.count(kernel.inner)),
        zero_(pool_.integer(0)) {}

  void build() {
    const Scalar size = context_.program.buffers[store_.buffer].count;
    const Scalar has_many = points_ > max_terms_per_total;
    // Counting marks each place with the 32-bit number of a point.
    const Scalar is_small = (size <= 2 * points_) | (points_ > std::numeric_limits<std::uint32_t>::max());
    const Scalar copies = has_many & is_small & !context_.is_in_fork;
    nest_.when(copies, [&] { add_into_copy(select(copies, size, 0)); });
    nest_.when(~copies, [&] { add_by_counts(has_many, select(has_many & ~copies, points_, 0)); });
    nest_.finish(one_task_if_any_points(kernel_), false);
  }

 private:
  void add_into_copy(Scalar size) {
    const BufferId copy = context_.program.add_buffer(DType::Float64, size);
    const auto convert = [&](BufferId to, BufferId from) {
      const Scalar offset = pool_.index(0) + nest_.lane();
      nest_.sweep(0, {zero_, size}, size, std::array{context_.target.lanes(DType::Float64)},
                  [&](int lanes) { nest_.write(lanes, {{to, offset, nest_.reload(from, offset)}}); });
    };
    Kernel wide = kernel_;
    wide.stores = {{copy, store_.offset, cast(store_.value, DType::Float64), Combine::Add}};
    convert(copy, store_.buffer);
    store_in_order(wide, context_, nest_);
    convert(store_.buffer, copy);
  }

  /// `counted` is the number of points if they are many, and otherwise 0.
  void add_by_counts(Scalar has_many, Scalar counted) {
    last_points_ = context_.program.add_buffer(DType::UInt32, counted);
    counts_ = context_.program.add_buffer(DType::Int32, counted);
    crowded_ = nest_.local(DType::Int64, 1);
    nest_.write(1, {{crowded_, zero_, zero_}});
    nest_.when(has_many, [&] { count_points(counted); });
    const Scalar is_crowded = nest_.reload(crowded_, zero_) > 0;
    nest_.when(~is_crowded, [&] { store_in_order(kernel_, context_, nest_); });
    nest_.when(is_crowded, [&] { add_with_totals(counted / max_terms_per_total); });
  }

  /// The first element of each place temporarily holds a mark, so that no table of the target's size is needed.
  void count_points(Scalar counted) {
    std::vector<Scalar> first(kernel_.rank());
    std::vector<Scalar> backwards(kernel_.rank());
    for (const int axis : axes_in(kernel_.outer())) first[axis] = zero_;
    for (const int axis : axes_in(kernel_.inner)) backwards[axis] = kernel_.extents[axis] - 1 - pool_.index(axis);
    const Scalar place = index_replacer(first)(store_.offset);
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

  void add_with_totals(Scalar max_crowded) {
    const Scalar width = kernel_.count(kernel_.outer());
    const BufferId totals = context_.program.add_buffer(DType::Float64, max_crowded * width);
    nest_.loop({zero_, nest_.reload(crowded_, zero_) * width}, 1,
               [&](Scalar offset) { nest_.write(1, {{totals, offset, pool_.constant(DType::Float64, -0.0)}}); });

    Walk walk(kernel_, context_, nest_, kernel_.outer());
    const auto over_place = [&](const Assignment& assignment) {
      walk.loops(kernel_.outer(), 1, [&](int lanes) { nest_.write(lanes, {assignment}); });
    };
    const Scalar point = kernel_.position(kernel_.inner);
    const Scalar last = cast(nest_.reload(last_points_, point), DType::Int64);
    const BufferId held = nest_.local(DType::Int64, 1);
    const Scalar count = nest_.reload(held, zero_);
    const Assignment plain = walk.assignment(store_);
    const Scalar total = walk.for_lanes(~count * width + kernel_.position(kernel_.outer()));
    walk.loops(kernel_.inner, 1, [&](int) {
      nest_.write(1, {{held, zero_, nest_.reload(counts_, last)}});
      nest_.when(count >= 0, [&] { over_place(plain); });
      nest_.when(count < 0, [&] {
        over_place({totals, total, plain.value, true});
        nest_.when(last == point, [&] {
          const Scalar before = cast(nest_.reload(store_.buffer, plain.offset), DType::Float64);
          over_place({store_.buffer, plain.offset, before + nest_.reload(totals, total)});
        });
      });
    });
  }

  const Kernel& kernel_;
  const ScheduleContext& context_;
  ScalarPool& pool_;
  NestBuilder nest_;
  const Store& store_;
  Scalar points_;
  Scalar zero_;
  /// For each point, the last point that goes to the same place.
  BufferId last_points_ = 0;
  /// Indexed by that last point: how many points go to the place. For a crowded place, it is instead the bitwise
  /// complement of the place's number among the crowded places.
  BufferId counts_ = 0;
  /// How many places are crowded.
  BufferId crowded_ = 0;
};

}  // namespace

void schedule_scatter(const Kernel& kernel, const ScheduleContext& context) {
  if (kernel.inner == 0) return schedule_map(kernel, context);
  const bool has_few_points = (kernel.count(kernel.inner) <= max_terms_per_total).as_integer() == 1;
  Kernel plain = kernel;
  plain.stores.clear();
  for (const Store& store : kernel.stores) {
    if (has_few_points || store.combine != Combine::Add || store.value.dtype() != DType::Float32) {
      plain.stores.push_back(store);
      continue;
    }
    Kernel alone = kernel;
    alone.stores = {store};
    context.choices.emplace_back("points in order, with float64 totals");
    WideScatter(alone, context).build();
  }
  if (plain.stores.empty()) return;
  context.choices.emplace_back("points in order");
  NestBuilder nest(kernel.pool(), context);
  store_in_order(plain, context, nest);
  nest.finish(one_task_if_any_points(plain), Walk::is_tiny(plain));
}

}  // namespace kroton::codegen
