// Matrix products. One task computes a block of results into local memory and then runs the kernel's stores over it:
//
//   for each run of the depth:
//     for each panel of columns:  pack the right operand
//       for each tile of rows:    multiply in registers, reading the left operand in place
//
// Packing reads any layout and pads the last panel, and the last tile repeats the last row, so the tile has no tails.

#include <algorithm>
#include <bit>
#include <utility>

#include "codegen/schedule/product_roles.h"
#include "codegen/schedule/schedules.h"
#include "codegen/schedule/tiling.h"
#include "codegen/schedule/walk.h"

namespace kroton::codegen {
namespace {

class ProductSchedule {
 public:
  ProductSchedule(const Kernel& kernel, const ScheduleContext& context)
      : kernel_(kernel),
        context_(context),
        pool_(kernel.pool()),
        nest_(pool_, context),
        roles_(kernel, context),
        dtype_(kernel.term.dtype()),
        tiling_(choose_tiling({context.estimate(kernel.count(roles_.batches)), context.estimate(extent(roles_.rows)),
                               context.estimate(extent(roles_.columns)), context.estimate(extent(roles_.depth))},
                              dtype_, context.target, roles_.divides_columns)),
        panel_width_(tiling_.columns.unit),
        block_width_(tiling_.columns.longest_part()),
        panel_(nest_.local(dtype_, tiling_.depth.longest_part() * panel_width_)),
        block_(nest_.local(dtype_, tiling_.rows.longest_part() * block_width_)) {}

  void build() {
    const Scalar blocks =
        kernel_.count(roles_.batches) * parts(roles_.rows, tiling_.rows) * parts(roles_.columns, tiling_.columns);
    const std::int64_t products_worth_sharing = cycles_worth_sharing * 2 * tiling_.lanes;
    const Scalar tasks = min(blocks, max(2 * (kernel_.count(kernel_.all_axes()) / products_worth_sharing), 1));
    // Stray bits in the padding could be denormals, which are slow.
    if ((extent(roles_.columns) % panel_width_).as_integer() != 0) nest_.clear(panel_, tiling_.lanes);
    nest_.loop(share_of(blocks, tasks, nest_.task()), 1, [&](Scalar block) {
      locate_block(block);
      multiply_block(false);
      // Only a NaN in the result shows that a zero may have had something to absorb.
      if (roles_.factors.absorbing) nest_.when(block_has_nan(), [&] { multiply_block(true); });
      store_block();
    });
    nest_.finish(tasks, false);
  }

 private:
  /// The panel at hand.
  struct Panel {
    Scalar first_column;
    Range depth;
  };

  Scalar extent(int axis) const { return kernel_.extents[axis]; }
  Scalar index(int axis) const { return pool_.index(axis); }

  /// A free extent gets as many parts as it needs, none longer than was planned.
  Scalar parts(int axis, const Cut& cut) const {
    return extent(axis).is_constant() ? pool_.integer(cut.parts) : ceil_div(extent(axis), cut.longest_part());
  }

  Range part_of(int axis, const Cut& cut, Scalar part) const {
    const Range units = share_of(ceil_div(extent(axis), cut.unit), parts(axis, cut), part);
    return {units.begin * cut.unit, min(units.end * cut.unit, extent(axis))};
  }

  /// Each thread takes a run of blocks, so the axis that threads divide changes slowest.
  void locate_block(Scalar number) {
    const auto next_digit = [&](Scalar base) { return std::exchange(number, number / base) % base; };
    const auto next_part = [&](int axis, const Cut& cut) { return part_of(axis, cut, next_digit(parts(axis, cut))); };
    if (roles_.divides_columns) rows_ = next_part(roles_.rows, tiling_.rows);
    columns_ = next_part(roles_.columns, tiling_.columns);
    if (!roles_.divides_columns) rows_ = next_part(roles_.rows, tiling_.rows);
    batch_position_.resize(kernel_.rank());
    std::vector<int> batch_axes = axes_in(roles_.batches);
    std::ranges::reverse(batch_axes);
    for (const int axis : batch_axes) batch_position_[axis] = next_digit(extent(axis));
  }

  /// Rewrites the kernel's expressions for this block's batch, with one more axis at a given position.
  ScalarRewriter at(int axis, Scalar position) const {
    std::vector<Scalar> positions = batch_position_;
    positions[axis] = position;
    return index_replacer(std::move(positions));
  }

  Scalar block_offset(Scalar column) const {
    return (index(roles_.rows) - rows_.begin) * block_width_ + (column - columns_.begin) + nest_.lane();
  }

  Scalar panel_offset(const Panel& panel) const {
    return (index(roles_.depth) - panel.depth.begin) * panel_width_ + nest_.lane();
  }

  void multiply_block(bool absorbing) {
    const Scalar runs = parts(roles_.depth, tiling_.depth);
    const bool accumulates = runs.as_integer() != 1 || std::popcount(kernel_.inner) > 1;
    if (accumulates) nest_.clear(block_, tiling_.lanes);
    loops(kernel_.inner & ~axis_bit(roles_.depth), [&] {
      nest_.loop({pool_.integer(0), runs}, 1, [&](Scalar run) {
        nest_.loop(columns_, panel_width_, [&](Scalar first_column) {
          const Panel panel{first_column, part_of(roles_.depth, tiling_.depth, run)};
          pack(panel);
          nest_.loop(roles_.rows, rows_, tiling_.rows.unit, [&] {
            prefetch_next_panel(panel);
            if (!accumulates) prefetch_for_stores(panel);
            multiply_tile(panel, absorbing, accumulates);
          });
        });
      });
    });
  }

  void loops(AxisSet axes, const NestBuilder::Body& body) {
    if (axes == 0) {
      body();
      return;
    }
    const int axis = std::countr_zero(axes);
    nest_.loop(axis, {pool_.integer(0), extent(axis)}, 1, [&] { loops(axes & ~axis_bit(axis), body); });
  }

  void pack(const Panel& panel) {
    const Scalar column = index(roles_.columns);
    const Assignment copy{panel_, panel_offset(panel) + (column - panel.first_column),
                          at(roles_.columns, column + nest_.lane())(roles_.factors.right)};
    const Range columns{panel.first_column, min(panel.first_column + panel_width_, extent(roles_.columns))};
    nest_.sweep(roles_.columns, columns, extent(roles_.columns),
                sweep_widths(tiling_.lanes, panel_width_ / tiling_.lanes),
                [&](int lanes) { nest_.loop(roles_.depth, panel.depth, 1, [&] { nest_.write(lanes, {copy}); }); });
  }

  /// Whether the load takes short runs from far apart in a large array, which hardware does not foresee.
  bool needs_prefetching(Scalar load) const {
    if (load.opcode() != Opcode::Load || load.operand(0).reads_memory()) return false;
    const std::optional<Scalar> stride = stride_along(load.operand(0), roles_.columns);
    const std::int64_t bytes = context_.estimate(kernel_.count(load.axes())) * size_of(load.dtype());
    return stride && stride->as_integer() == 1 && bytes > context_.target.l2_bytes;
  }

  /// Each tile asks for a few rows, so that they arrive while the multiplier is busy.
  void prefetch_next_panel(const Panel& panel) {
    if (!needs_prefetching(roles_.factors.right)) return;
    const Scalar wraps = panel.first_column + panel_width_ >= columns_.end;
    const Scalar column = select(wraps, columns_.begin, panel.first_column + panel_width_);
    const std::int64_t share = tiling_.depth.most_units() / tiling_.rows.most_units() + 1;
    const Scalar first = select(wraps, panel.depth.end, panel.depth.begin) +
                         (index(roles_.rows) - rows_.begin) / tiling_.rows.unit * share;
    const Scalar load = at(roles_.columns, column)(roles_.factors.right);
    nest_.loop(roles_.depth, {first, min(first + share, extent(roles_.depth))}, 1,
               [&] { nest_.prefetch(load, panel_width_); });
  }

  void prefetch_for_stores(const Panel& panel) {
    for (const Scalar load : accesses_of(kernel_.expressions())) {
      if ((load.axes() & kernel_.inner) != 0 || !needs_prefetching(load)) continue;
      const Scalar first = at(roles_.columns, panel.first_column)(load);
      for (int i = 0; i < tiling_.rows.unit; ++i)
        nest_.prefetch(at(roles_.rows, index(roles_.rows) + i)(first), panel_width_);
    }
  }

  void multiply_tile(const Panel& panel, bool absorbing, bool accumulates) {
    const Scalar lane = nest_.lane();
    const bool fits_rows = (extent(roles_.rows) % tiling_.rows.unit).as_integer() == 0;
    std::vector<Assignment> start;
    std::vector<Assignment> step;
    std::vector<Assignment> finish;
    for (int i = 0; i < tiling_.rows.unit; ++i) {
      const Scalar row = index(roles_.rows) + i;
      const Scalar left = at(roles_.rows, fits_rows ? row : min(row, extent(roles_.rows) - 1))(roles_.factors.left);
      for (int first_lane = 0; first_lane < panel_width_; first_lane += tiling_.lanes) {
        const BufferId accumulator = nest_.local(dtype_, tiling_.lanes);
        const Scalar total = nest_.reload(accumulator, lane);
        const Scalar right = nest_.reload(panel_, panel_offset(panel) + first_lane);
        const Scalar offset = block_offset(panel.first_column) + (i * block_width_ + first_lane);
        const Scalar next = mul_add(left, right, total);
        start.push_back({accumulator, lane, total.like(0)});
        step.push_back({accumulator, lane, absorbing ? select((left == 0) | (right == 0), total, next) : next});
        finish.push_back({block_, offset, accumulates ? nest_.reload(block_, offset) + total : total});
      }
    }
    nest_.write(tiling_.lanes, std::move(start));
    nest_.loop(roles_.depth, panel.depth, 1, [&] { nest_.write(tiling_.lanes, std::move(step)); });
    nest_.write(tiling_.lanes, std::move(finish));
  }

  void for_each_result(const NestBuilder::VectorBody& body) {
    nest_.loop(roles_.rows, rows_, 1,
               [&] { nest_.sweep(roles_.columns, columns_, extent(roles_.columns), std::array{tiling_.lanes}, body); });
  }

  Scalar result() const { return nest_.reload(block_, block_offset(index(roles_.columns))); }

  Scalar block_has_nan() {
    const Scalar lane = nest_.lane();
    const BufferId probe = nest_.local(dtype_, tiling_.lanes);
    nest_.write(tiling_.lanes, {{probe, lane, pool_.constant(dtype_, 0)}});
    for_each_result([&](int lanes) { nest_.write(lanes, {{probe, lane, nest_.reload(probe, lane) + abs(result())}}); });
    Scalar found = pool_.constant(DType::Bool, false);
    for (int i = 0; i < tiling_.lanes; ++i) found = found | is_nan(nest_.reload(probe, pool_.integer(i)));
    return found;
  }

  void store_block() {
    ScalarRewriter for_lanes = at(roles_.columns, index(roles_.columns) + nest_.lane());
    ScalarRewriter with_result = carried_replacer(result());
    std::vector<Assignment> assignments;
    for (const Store& store : kernel_.stores) {
      assignments.push_back({store.buffer, for_lanes(store.offset), with_result(for_lanes(store.value))});
    }
    for_each_result([&](int lanes) { nest_.write(lanes, assignments); });
  }

  const Kernel& kernel_;
  const ScheduleContext& context_;
  ScalarPool& pool_;
  NestBuilder nest_;
  ProductRoles roles_;
  DType dtype_;
  Tiling tiling_;
  int panel_width_;
  std::int64_t block_width_;
  BufferId panel_;
  BufferId block_;
  /// The present block.
  Range rows_;
  Range columns_;
  std::vector<Scalar> batch_position_;
};

}  // namespace

void schedule_product(const Kernel& kernel, const ScheduleContext& context) {
  ProductSchedule(kernel, context).build();
}

}  // namespace kroton::codegen
