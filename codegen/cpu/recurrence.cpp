// The schedule for a recurrence. Each line is computed in order, and each lane of a vector takes a line of its own. If
// the lines run through memory, square tiles of them are transposed in registers on the way in and on the way out.

#include <algorithm>

#include "codegen/cpu/schedules.h"
#include "codegen/cpu/walk.h"
#include "codegen/schedule/axes.h"

namespace kroton::codegen {
namespace {

class Recurrence {
 public:
  Recurrence(const Kernel& kernel, const ScheduleContext& context)
      : kernel_(kernel),
        context_(context),
        nest_(kernel.pool(), context),
        walk_(kernel, context, nest_, kernel.outer()),
        axis_(std::countr_zero(kernel.inner)),
        result_(walk_.assignment(kernel.stores.front())) {}

  void build() {
    const Scalar tasks = walk_.divide(kernel_.outer());
    const Scalar length = kernel_.extents[axis_];
    const bool has_tiles = suits_tiles();
    context_.choices.push_back(walk_.description() + (has_tiles ? ", in transposed tiles" : ""));
    walk_.loops(kernel_.outer(), 1, [&](int lanes) {
      state_ = nest_.local(kernel_.term.dtype(), lanes);
      nest_.write(lanes, {{state_, nest_.lane(), kernel_.term.like(0)}});
      const Scalar tiled_end = has_tiles && lanes == walk_.widest() ? length - length % lanes : length.like(0);
      nest_.loop({length.like(0), tiled_end}, lanes, [&](Scalar first) { step_through_tile(first, lanes); });
      nest_.loop(axis_, {tiled_end, length}, 1, [&] { step(lanes, {}, result_); });
    });
    nest_.finish(tasks * cast(length > 0, DType::Int64), walk_.is_tiny());
  }

 private:
  bool runs_along_lines(Scalar offset) const {
    return contains(offset.axes(), axis_) && is_contiguous(offset, axis_) && !is_contiguous(offset, lane_axis);
  }

  bool suits_tiles() const {
    constexpr int max_side = 16;
    return context_.effort == Effort::Full && walk_.widest() > 1 && walk_.widest() <= max_side &&
           context_.estimate(kernel_.extents[axis_]) >= walk_.widest() &&
           (runs_along_lines(result_.offset) || keeps_only_last());
  }

  bool keeps_only_last() const { return !contains(result_.offset.axes(), axis_) && !result_.offset.reads_memory(); }

  void step(int lanes, ScalarMap<Scalar> staged, Assignment result) {
    ScalarRewriter from_tiles = load_replacer(std::move(staged));
    const Scalar next = carried_replacer(nest_.reload(state_, nest_.lane()))(from_tiles(walk_.for_lanes(kernel_.term)));
    for (Scalar* part : {&result.offset, &result.value}) *part = carried_replacer(next)(from_tiles(*part));
    nest_.write(lanes, {{state_, nest_.lane(), next}, result});
  }

  void step_through_tile(Scalar first, int side) {
    const Scalar lane = nest_.lane();
    const auto along_line = [&](int line, Scalar x) {
      std::vector<Scalar> positions(lane_axis + 1);
      positions[axis_] = first + lane;
      positions[lane_axis] = first.like(line);
      return index_replacer(std::move(positions))(x);
    };
    const Scalar place = (first.pool().index(axis_) - first) * side + lane;
    ScalarMap<Scalar> staged;
    for (const Scalar load : accesses_of(std::array{walk_.for_lanes(kernel_.term), result_.value})) {
      if (!runs_along_lines(load.operand(0))) continue;
      const BufferId tile = nest_.local(load.dtype(), std::int64_t{side} * side);
      std::vector<Assignment> lines;
      for (int i = 0; i < side; ++i) lines.push_back({tile, lane + i * side, along_line(i, load)});
      nest_.write_transposed(std::move(lines));
      staged[load.node()] = nest_.reload(tile, place);
    }
    if (keeps_only_last()) return nest_.loop(axis_, {first, first + side}, 1, [&] { step(side, staged, result_); });

    const BufferId results = nest_.local(result_.value.dtype(), std::int64_t{side} * side);
    nest_.loop(axis_, {first, first + side}, 1, [&] { step(side, staged, {results, place, result_.value}); });
    std::vector<Assignment> lines;
    for (int i = 0; i < side; ++i)
      lines.push_back({result_.buffer, along_line(i, result_.offset), nest_.reload(results, lane + i * side)});
    nest_.write_transposed(std::move(lines));
  }

  const Kernel& kernel_;
  const ScheduleContext& context_;
  NestBuilder nest_;
  Walk walk_;
  int axis_;
  Assignment result_;
  BufferId state_ = 0;
};

}  // namespace

void schedule_recurrence(const Kernel& kernel, const ScheduleContext& context) { Recurrence(kernel, context).build(); }

}  // namespace kroton::codegen
