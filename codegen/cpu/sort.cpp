// The CPU's schedule for sorting: a stable, bottom-up merge sort of each line, with no branch in the inner loop.

#include <bit>

#include "codegen/cpu/schedules.h"
#include "codegen/cpu/walk.h"

namespace kroton::codegen {
namespace {

/// A line's scratch memory has two sides, which take turns as source and destination. Each side holds the keys and then
/// their positions.
class MergeSort {
 public:
  MergeSort(const Kernel& kernel, const ScheduleContext& context, NestBuilder& nest)
      : kernel_(kernel),
        pool_(kernel.pool()),
        nest_(nest),
        axis_(std::countr_zero(kernel.inner)),
        length_(kernel.extents[axis_]),
        line_(kernel.position(kernel.outer()) * length_ * 4),
        scratch_(context.program.add_buffer(DType::UInt64, kernel.count(kernel.all_axes()) * 4)),
        state_(nest.local(DType::Int64, 2)) {}

  void sort_line() {
    const Scalar zero = pool_.integer(0);
    const Scalar here = pool_.index(axis_);
    nest_.loop(axis_, {zero, length_}, 1, [&] {
      nest_.write(1, {{scratch_, key_at(zero, here), kernel_.term}, {scratch_, position_at(zero, here), here}});
    });

    const Scalar rounds = doublings_to_reach(length_);
    const int round_axis = nest_.new_axis();
    nest_.loop(round_axis, {zero, rounds}, 1, [&] { merge_runs(pool_.index(round_axis)); });

    const Store& result = kernel_.stores.front();
    nest_.loop(axis_, {zero, length_}, 1, [&] {
      nest_.write(1, {{result.buffer, result.offset, nest_.reload(scratch_, position_at(rounds & 1, here))}});
    });
  }

 private:
  Scalar key_at(Scalar side, Scalar place) const { return line_ + side * length_ * 2 + place; }
  Scalar position_at(Scalar side, Scalar place) const { return key_at(side, place) + length_; }

  void merge_runs(Scalar round) {
    const Scalar from = round & 1;
    const Scalar to = from ^ 1;
    const Scalar run = 1 << round;
    const int pair_axis = nest_.new_axis();
    const Scalar begin = pool_.index(pair_axis) * run * 2;
    const Scalar middle = min(begin + run, length_);
    const Scalar end = min(middle + run, length_);

    const Scalar left_slot = pool_.integer(0);
    const Scalar right_slot = pool_.integer(1);
    const Scalar left = nest_.reload(state_, left_slot);
    const Scalar right = nest_.reload(state_, right_slot);
    const auto key = [&](Scalar place) { return nest_.reload(scratch_, key_at(from, min(place, end - 1))); };
    const Scalar takes_left = (left < middle) & ((right == end) | (key(left) <= key(right)));
    const Scalar step = cast(takes_left, DType::Int64);
    const Scalar taken = select(takes_left, left, right);
    const Scalar here = pool_.index(axis_);

    nest_.loop(pair_axis, {pool_.integer(0), ceil_div(length_, run * 2)}, 1, [&] {
      nest_.write(1, {{state_, left_slot, begin}, {state_, right_slot, middle}});
      nest_.loop(axis_, {begin, end}, 1, [&] {
        nest_.write(1, {{scratch_, key_at(to, here), select(takes_left, key(left), key(right))},
                        {scratch_, position_at(to, here), nest_.reload(scratch_, position_at(from, taken))},
                        {state_, left_slot, left + step},
                        {state_, right_slot, right + (1 - step)}});
      });
    });
  }

  const Kernel& kernel_;
  ScalarPool& pool_;
  NestBuilder& nest_;
  int axis_;
  Scalar length_;
  Scalar line_;
  BufferId scratch_;
  /// How far the merge has come in its left and its right run.
  BufferId state_;
};

}  // namespace

void schedule_sort(const Kernel& kernel, const ScheduleContext& context) {
  NestBuilder nest(kernel.pool(), context);
  Walk walk(kernel, context, nest, 0);
  const Scalar tasks = walk.divide(kernel.outer());
  MergeSort sort(kernel, context, nest);
  walk.loops(kernel.outer(), 1, [&](int) { sort.sort_line(); });
  nest.finish(tasks * cast(kernel.count(kernel.inner) > 0, DType::Int64), false);
}

}  // namespace kroton::codegen
