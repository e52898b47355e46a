// Reductions. A short one is accumulated in registers and stored. A long one is cut into blocks of fixed size, whose
// totals are gathered in a wider type, a run of blocks to each task; a second nest then combines the tasks' totals.
// That keeps long float32 sums accurate, keeps a column sum inside a few pages at a time, and makes the order of
// additions depend on the extents alone.

#include <algorithm>
#include <bit>

#include "codegen/schedule/schedules.h"
#include "codegen/schedule/walk.h"

namespace kroton::codegen {
namespace {

/// How many terms one lane of an accumulator takes: at most, and in a block once there are too many.
constexpr std::int64_t longest_unblocked = 256;
constexpr std::int64_t block_terms = 64;

class ReductionSchedule {
 public:
  ReductionSchedule(const Kernel& kernel, const ScheduleContext& context)
      : kernel_(kernel),
        context_(context),
        pool_(kernel.pool()),
        nest_(pool_, context),
        walk_(kernel, context, nest_, kernel.all_axes()) {
    for (const Store& store : kernel.stores) (store.combine == Combine::Assign ? maps_ : reductions_).push_back(store);
  }

  bool is_short() const {
    const std::int64_t longest = longest_unblocked * (walk_.vectorizes(kernel_.inner) ? walk_.widest() : 1);
    return kernel_.count(kernel_.inner).as_integer().value_or(longest + 1) <= longest;
  }

  void store_directly() {
    const Scalar tasks = walk_.divide(kernel_.outer());
    accumulate([&](std::size_t i, Scalar total) {
      return Assignment{reductions_[i].buffer, walk_.for_lanes(reductions_[i].offset), total};
    });
    nest_.finish(tasks, walk_.is_tiny());
  }

  /// Returns the kernel that combines the tasks' totals.
  Kernel store_totals_of_blocks() {
    const int block_axis = nest_.new_axis();
    const Scalar block = pool_.index(block_axis);
    const Scalar blocks = restrict_to_block(block);
    const bool by_blocks = divides_by_blocks(blocks);
    const Scalar runs = min(by_blocks ? walk_.affordable_tasks() : pool_.integer(1), blocks);
    const Scalar run = by_blocks ? nest_.task() : pool_.integer(0);
    const Range own_blocks = by_blocks ? share_of(blocks, runs, run) : Range{run, blocks};
    const Scalar kept = kernel_.count(kernel_.outer());
    const Scalar tasks = runs * (by_blocks ? cast(kept > 0, DType::Int64) : walk_.divide(kernel_.outer()));

    // Whole cache lines for each run, so that no two threads write to one.
    const Scalar run_stride = ceil_div(kept, 16) * 16;
    std::vector<BufferId> totals;
    for (const Store& store : reductions_) {
      const bool widens = store.combine == Combine::Add && is_float(store.value.dtype());
      totals.push_back(context_.program.add_buffer(widens ? DType::Float64 : store.value.dtype(), runs * run_stride));
    }
    const Scalar offset = walk_.for_lanes(run * run_stride + kernel_.position(kernel_.outer()));
    nest_.loop(block_axis, own_blocks, 1, [&] {
      accumulate([&](std::size_t i, Scalar total) {
        const Scalar before = nest_.reload(totals[i], offset);
        const Scalar own = cast(total, before.dtype());
        return Assignment{totals[i], offset,
                          select(block == own_blocks.begin, own, combine(reductions_[i].combine, before, own))};
      });
    });
    nest_.finish(tasks, false);
    return combining_kernel(totals, runs, run_stride);
  }

 private:
  /// Loops over every point, and for each outer one writes `finish(number of the reduction, its total)`.
  void accumulate(const std::function<Assignment(std::size_t, Scalar)>& finish) {
    const Scalar lane = nest_.lane();
    walk_.loops(kernel_.outer(), 1, [&](int lanes) {
      const int width = walk_.vectorizes(kernel_.inner) ? lanes_in_use() : lanes;
      std::vector<BufferId> accumulators;
      for (const Store& store : reductions_) {
        accumulators.push_back(nest_.local(store.value.dtype(), width));
        nest_.write(width, {{accumulators.back(), lane, identity_of(store.combine, pool_, store.value.dtype())}});
      }
      const auto for_each_reduction = [&](const std::function<Assignment(std::size_t, Scalar)>& assign) {
        std::vector<Assignment> assignments;
        for (std::size_t i = 0; i < reductions_.size(); ++i) {
          assignments.push_back(assign(i, nest_.reload(accumulators[i], lane)));
        }
        return assignments;
      };
      const auto take_in = [&](const std::function<Scalar(std::size_t)>& value) {
        return for_each_reduction([&](std::size_t i, Scalar total) {
          return Assignment{accumulators[i], lane, combine(reductions_[i].combine, total, value(i))};
        });
      };

      walk_.loops(kernel_.inner, lanes, [&](int inner_lanes) {
        auto assignments = take_in([&](std::size_t i) { return walk_.for_lanes(reductions_[i].value); });
        for (const Store& store : maps_) assignments.push_back(walk_.assignment(store));
        nest_.write(inner_lanes, std::move(assignments));
      });
      for (int half = width / 2; half >= lanes && width > lanes; half /= 2) {
        nest_.write(half, take_in([&](std::size_t i) { return nest_.reload(accumulators[i], lane + half); }));
      }
      nest_.write(lanes, for_each_reduction(finish));
    });
  }

  /// The widest vector along an inner axis, or the power of two that holds all of a shorter axis.
  int lanes_in_use() const {
    const auto terms = kernel_.count(kernel_.inner).as_integer().value_or(walk_.widest());
    return static_cast<int>(std::bit_ceil(static_cast<std::uint64_t>(std::min<std::int64_t>(terms, walk_.widest()))));
  }

  /// Narrows each inner axis to its part of block number `block`, and returns the number of blocks.
  Scalar restrict_to_block(Scalar block) {
    std::vector<int> axes = axes_in(kernel_.inner);
    // The axis that runs through memory takes its fill first: the vectors', then from the innermost out.
    std::ranges::reverse(axes);
    std::ranges::stable_partition(axes, [&](int axis) { return walk_.vectorizes(axis_bit(axis)); });
    std::int64_t terms_left = block_terms * (walk_.vectorizes(kernel_.inner) ? 2 : 1);
    Scalar blocks = pool_.integer(1);
    for (const int axis : axes) {
      const Scalar extent = kernel_.extents[axis];
      const std::int64_t units = std::min(context_.estimate(ceil_div(extent, walk_.granule(axis))), terms_left);
      const std::int64_t length = units * walk_.granule(axis);
      terms_left /= units;
      const Scalar parts = ceil_div(extent, length);
      if (parts.as_integer() == 1) continue;
      const Scalar begin = (axis == axes.back() ? block / blocks : block / blocks % parts) * length;
      walk_.restrict(axis, {begin, min(begin + length, extent)});
      blocks = blocks * parts;
    }
    return blocks;
  }

  /// Whether tasks take different blocks, and not different results.
  bool divides_by_blocks(Scalar blocks) const {
    const std::int64_t results = context_.estimate(kernel_.count(kernel_.outer()));
    if (!walk_.vectorizes(kernel_.outer())) return results < std::min<std::int64_t>(context_.estimate(blocks), 16);
    // Down columns, blocks of rows keep each thread in its own part of memory.
    return context_.estimate(blocks) >= 4 && results <= 16'384;
  }

  Kernel combining_kernel(std::span<const BufferId> totals, Scalar runs, Scalar run_stride) const {
    Kernel combining{.extents = kernel_.extents, .inner = axis_bit(std::countr_zero(kernel_.inner))};
    for (const int axis : axes_in(kernel_.inner)) combining.extents[axis] = pool_.integer(1);
    const int run_axis = std::countr_zero(kernel_.inner);
    combining.extents[run_axis] = runs;
    const Scalar offset = pool_.index(run_axis) * run_stride + kernel_.position(kernel_.outer());
    for (std::size_t i = 0; i < totals.size(); ++i) {
      combining.stores.push_back(reductions_[i]);
      combining.stores.back().value = pool_.load(context_.program.buffers[totals[i]].dtype, totals[i], offset);
    }
    simplify_axes(combining);
    return combining;
  }

  const Kernel& kernel_;
  const ScheduleContext& context_;
  ScalarPool& pool_;
  NestBuilder nest_;
  Walk walk_;
  std::vector<Store> maps_;
  std::vector<Store> reductions_;
};

}  // namespace

void schedule_reduction(const Kernel& kernel, const ScheduleContext& context) {
  ReductionSchedule schedule(kernel, context);
  if (schedule.is_short()) {
    schedule.store_directly();
  } else {
    const Kernel combining = schedule.store_totals_of_blocks();
    ReductionSchedule(combining, context).store_directly();
  }
}

}  // namespace kroton::codegen
