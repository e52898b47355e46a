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

#include "codegen/schedule/schedules.h"
#include "codegen/schedule/tiling.h"
#include "codegen/schedule/walk.h"

namespace kroton::codegen {
namespace {

struct Factors {
  Scalar left;
  Scalar right;
  /// Whether a zero absorbs an infinity or a NaN.
  bool absorbing;
};

std::optional<Factors> factors_of(Scalar term) {
  const Scalar product = term.opcode() == Opcode::Select ? term.operand(2) : term;
  if (product.opcode() != Opcode::Mul) return std::nullopt;
  const Factors factors{product.operand(0), product.operand(1), !product.is(term)};
  if (factors.absorbing && !term.is(absorbing_mul(factors.left, factors.right))) return std::nullopt;
  return factors;
}

AxisSet only_in(Scalar factor, Scalar other, const Kernel& kernel) {
  return factor.axes() & ~other.axes() & kernel.outer();
}

/// The parts that a kernel's factors and axes play.
struct Roles {
  Roles(const Kernel& kernel, const Estimator& estimate) : factors(factors_of(kernel.term).value()) {
    // Vectors run along the last axis that only one factor has, as the results do in memory.
    if (only_in(factors.left, factors.right, kernel) > only_in(factors.right, factors.left, kernel)) {
      std::swap(factors.left, factors.right);
    }
    const auto longest = [&](AxisSet axes) {
      std::vector<int> list = axes_in(axes);
      std::ranges::reverse(list);
      return std::ranges::max(list, {}, [&](int axis) { return estimate(kernel.extents[axis]); });
    };
    rows = longest(only_in(factors.left, factors.right, kernel));
    columns = axes_in(only_in(factors.right, factors.left, kernel)).back();
    depth = longest(kernel.inner);
    batches = kernel.outer() & ~axis_bit(rows) & ~axis_bit(columns);
  }

  Factors factors;
  int rows;
  int columns;
  int depth;
  AxisSet batches;
};

class ProductSchedule {
 public:
  ProductSchedule(const Kernel& kernel, const ScheduleContext& context)
      : kernel_(kernel),
        pool_(kernel.pool()),
        nest_(pool_, context),
        roles_(kernel, context.estimate),
        dtype_(kernel.term.dtype()),
        tiling_(choose_tiling({context.estimate(kernel.count(roles_.batches)), context.estimate(extent(roles_.rows)),
                               context.estimate(extent(roles_.columns)), context.estimate(extent(roles_.depth))},
                              dtype_, context.target)),
        panel_(nest_.local(dtype_, tiling_.panel_depth * tiling_.panel_columns())),
        block_(nest_.local(dtype_, tiling_.block_rows * tiling_.block_columns)) {}

  void build() {
    const Scalar blocks = kernel_.count(roles_.batches) * ceil_div(extent(roles_.rows), tiling_.block_rows) *
                          ceil_div(extent(roles_.columns), tiling_.block_columns);
    const std::int64_t products_worth_sharing = cycles_worth_sharing * 2 * tiling_.lanes;
    const Scalar tasks = min(blocks, max(2 * (kernel_.count(kernel_.all_axes()) / products_worth_sharing), 1));
    const int block_axis = nest_.new_axis();
    if ((extent(roles_.columns) % tiling_.panel_columns()).as_integer() != 0)
      clear(panel_, tiling_.panel_depth * tiling_.panel_columns());
    nest_.loop(block_axis, share_of(blocks, tasks, nest_.task()), 1, [&] {
      locate_block(pool_.index(block_axis));
      multiply_block(false);
      // Only a NaN in the result shows that a zero may have had something to absorb.
      if (roles_.factors.absorbing) nest_.when(block_has_nan(), [&] { multiply_block(true); });
      store_block();
    });
    nest_.finish(tasks, false);
  }

 private:
  Scalar extent(int axis) const { return kernel_.extents[axis]; }
  Scalar index(int axis) const { return pool_.index(axis); }
  void clear(BufferId buffer, std::int64_t count) {
    nest_.fill(buffer, count, tiling_.lanes, pool_.constant(dtype_, 0));
  }

  /// Part number `part` of an axis that is cut every `length` positions.
  Range part_of(int axis, Scalar part, std::int64_t length) const {
    if (ceil_div(extent(axis), length).as_integer() == 1) return {pool_.integer(0), extent(axis)};
    return {part * length, min(part * length + length, extent(axis))};
  }

  void locate_block(Scalar number) {
    const auto next_digit = [&](Scalar base) { return std::exchange(number, number / base) % base; };
    const auto next_part = [&](int axis, std::int64_t length) {
      return part_of(axis, next_digit(ceil_div(extent(axis), length)), length);
    };
    columns_ = next_part(roles_.columns, tiling_.block_columns);
    rows_ = next_part(roles_.rows, tiling_.block_rows);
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

  Scalar block_offset(Scalar row, Scalar column) const {
    return (row - rows_.begin) * tiling_.block_columns + (column - columns_.begin) + nest_.lane();
  }

  void multiply_block(bool absorbing) {
    const Scalar runs = ceil_div(extent(roles_.depth), tiling_.panel_depth);
    const bool accumulates = runs.as_integer() != 1 || std::popcount(kernel_.inner) > 1;
    if (accumulates) clear(block_, tiling_.block_rows * tiling_.block_columns);
    const int run_axis = nest_.new_axis();
    const int panel_axis = nest_.new_axis();
    const Range depth = part_of(roles_.depth, index(run_axis), tiling_.panel_depth);
    loops(kernel_.inner & ~axis_bit(roles_.depth), [&] {
      nest_.loop(run_axis, {pool_.integer(0), runs}, 1, [&] {
        nest_.loop(panel_axis, columns_, tiling_.panel_columns(), [&] {
          pack_panel(index(panel_axis), depth);
          nest_.loop(roles_.rows, rows_, tiling_.tile_rows,
                     [&] { multiply_tile(index(panel_axis), depth, absorbing, accumulates); });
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

  Scalar panel_row(Range depth) const {
    return (index(roles_.depth) - depth.begin) * tiling_.panel_columns() + nest_.lane();
  }

  void pack_panel(Scalar first_column, Range depth) {
    const Scalar column = index(roles_.columns);
    const Scalar value = at(roles_.columns, column + nest_.lane())(roles_.factors.right);
    const Range columns{first_column, min(first_column + tiling_.panel_columns(), extent(roles_.columns))};
    nest_.sweep(roles_.columns, columns, extent(roles_.columns), sweep_widths(tiling_.lanes, tiling_.tile_vectors),
                [&](int lanes) {
                  nest_.loop(roles_.depth, depth, 1, [&] {
                    nest_.write(lanes, {{panel_, panel_row(depth) + (column - first_column), value}});
                  });
                });
  }

  void multiply_tile(Scalar first_column, Range depth, bool absorbing, bool accumulates) {
    const Scalar lane = nest_.lane();
    const bool fits_rows = (extent(roles_.rows) % tiling_.tile_rows).as_integer() == 0;
    std::vector<Assignment> start;
    std::vector<Assignment> step;
    std::vector<Assignment> finish;
    for (int i = 0; i < tiling_.tile_rows; ++i) {
      const Scalar row = index(roles_.rows) + i;
      const Scalar left = at(roles_.rows, fits_rows ? row : min(row, extent(roles_.rows) - 1))(roles_.factors.left);
      for (int first_lane = 0; first_lane < tiling_.panel_columns(); first_lane += tiling_.lanes) {
        const BufferId accumulator = nest_.local(dtype_, tiling_.lanes);
        const Scalar total = nest_.reload(accumulator, lane);
        const Scalar right = nest_.reload(panel_, panel_row(depth) + first_lane);
        const Scalar offset = block_offset(row, first_column + first_lane);
        const Scalar next = mul_add(left, right, total);
        start.push_back({accumulator, lane, total.like(0)});
        step.push_back({accumulator, lane, absorbing ? select((left == 0) | (right == 0), total, next) : next});
        finish.push_back({block_, offset, accumulates ? nest_.reload(block_, offset) + total : total});
      }
    }
    nest_.write(tiling_.lanes, std::move(start));
    nest_.loop(roles_.depth, depth, 1, [&] { nest_.write(tiling_.lanes, std::move(step)); });
    nest_.write(tiling_.lanes, std::move(finish));
  }

  void for_each_result(const NestBuilder::VectorBody& body) {
    nest_.loop(roles_.rows, rows_, 1,
               [&] { nest_.sweep(roles_.columns, columns_, extent(roles_.columns), std::array{tiling_.lanes}, body); });
  }

  Scalar result() const { return nest_.reload(block_, block_offset(index(roles_.rows), index(roles_.columns))); }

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
  ScalarPool& pool_;
  NestBuilder nest_;
  Roles roles_;
  DType dtype_;
  Tiling tiling_;
  BufferId panel_;
  BufferId block_;
  /// The present block.
  Range rows_;
  Range columns_;
  std::vector<Scalar> batch_position_;
};

}  // namespace

std::optional<Kernel> as_product(const Kernel& reduction, const Estimator& estimate) {
  constexpr std::int64_t fewest_products = 512;
  if (reduction.kind != Kernel::Kind::Loops || reduction.stores.size() != 1) return std::nullopt;
  const Store& sum = reduction.stores.front();
  const bool inner_axes_are_last = std::has_single_bit(reduction.outer() + 1);
  if (sum.combine != Combine::Add || !is_float(sum.value.dtype()) || !inner_axes_are_last) return std::nullopt;

  const std::optional<Factors> factors = factors_of(sum.value);
  if (!factors || only_in(factors->left, factors->right, reduction) == 0 ||
      only_in(factors->right, factors->left, reduction) == 0 ||
      estimate(reduction.count(reduction.all_axes())) < fewest_products) {
    return std::nullopt;
  }
  const Store result{sum.buffer, sum.offset, reduction.pool().carried(sum.value.dtype())};
  return Kernel{Kernel::Kind::Product, reduction.extents, reduction.inner, {result}, sum.value};
}

void schedule_product(const Kernel& kernel, const ScheduleContext& context) {
  ProductSchedule(kernel, context).build();
}

}  // namespace kroton::codegen
