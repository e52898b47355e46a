// Matrix products. A task computes a block of results into local memory, and then runs the kernel's stores over it:
//
//   for each run of the depth:
//     for each panel of columns:  pack the right operand
//       for each tile of rows:    multiply in registers
//
// The left operand is read in place, unless its elements would collide in the cache. Packing reads any layout and pads
// the last panel, and the last tile repeats the last row, so a tile has no tails. A right operand that many blocks,
// steps or calls use is packed whole beforehand.

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "codegen/cpu/matmul/blocking.h"
#include "codegen/cpu/matmul/product_roles.h"
#include "codegen/cpu/matmul/sparsity.h"
#include "codegen/cpu/reduction.h"
#include "codegen/cpu/schedules.h"
#include "codegen/cpu/walk.h"

namespace kroton::codegen {
namespace {

constexpr std::int64_t rows_in_place = 32;

class ProductSchedule {
 public:
  ProductSchedule(Kernel kernel, const ScheduleContext& context, const MultiplyAdd& multiply_add)
      : kernel_(std::move(kernel)),
        context_(context),
        multiply_add_(multiply_add),
        pool_(kernel_.pool()),
        nest_(pool_, context),
        roles_(kernel_, context),
        sparsity_(kernel_, roles_, context),
        dtype_(kernel_.term.dtype()),
        outer_depth_(roles_.outer_depth ? extent(*roles_.outer_depth) : pool_.integer(1)),
        tiling_(tiling_if(false)),
        panel_width_(tiling_.columns.unit),
        packed_(pack_whole()) {
    if (packed_ && left_streams()) tiling_ = tiling_if(true);
    if (!packed_ && suits_reading_in_place()) read_in_place();
    block_width_ = tiling_.columns.longest_part();
    panel_ = nest_.local(dtype_, run_length() * panel_width_);
    block_ = nest_.local(dtype_, tiling_.rows.longest_part() * block_width_);
    if (left_collides()) left_ = nest_.local(dtype_, tiling_.rows.longest_part() * run_length());
  }

  void build() {
    context_.choices.push_back(description());
    const Kernel whole = kernel_;
    if (tiling_.partial_sums > 1) store_partial_sums();
    const Scalar blocks = kernel_.count(roles_.batches) * tiling_.rows.parts_of(extent(roles_.rows)) *
                          tiling_.columns.parts_of(extent(roles_.columns)) * tiling_.partial_sums;
    const std::int64_t min_parallel_products = min_parallel_cycles * 2 * tiling_.lanes;
    const Scalar tasks = min(blocks, max(2 * (kernel_.count(kernel_.all_axes()) / min_parallel_products), 1));
    // Stray bits in the padding could be denormals, which are slow.
    if (packs_panels() && !fills_panels()) nest_.clear(panel_, tiling_.lanes);
    nest_.loop(even_part(blocks, tasks, nest_.task()), 1, [&](Scalar block) {
      locate_block(block);
      multiply_block(false);
      // The first attempt includes the terms that should be skipped. Such a term is 0 or NaN, so the block needs a
      // second attempt only if it holds a NaN.
      if (roles_.factors.is_skipped.defined()) nest_.when(block_has_nan(), [&] { multiply_block(true); });
      store_block();
    });
    nest_.finish(tasks, false);
    if (!partial_sums_) return;
    const PartialSums sums = with_few_parts(*partial_sums_, context_);
    schedule_combining(combining_kernel(whole, {&sums, 1}), context_);
  }

 private:
  /// The current panel.
  struct Panel {
    Scalar first_column;
    Range outer_depth;
    Range depth;
  };

  Scalar extent(int axis) const { return kernel_.extents[axis]; }
  Scalar index(int axis) const { return pool_.index(axis); }

  Tiling tiling_if(bool stream) const {
    const Estimator& estimate = context_.estimate;
    const ProductSize size{estimate(kernel_.count(roles_.batches)), estimate(extent(roles_.rows)),
                           estimate(extent(roles_.columns)), estimate(extent(roles_.depth)), estimate(outer_depth_)};
    return choose_tiling(size, dtype_, context_.target, roles_.divides_columns, stream);
  }

  bool left_streams() const {
    const Scalar left = roles_.factors.left;
    const auto stride = left.accesses_buffer() ? stride_along(left.operand(0), roles_.depth) : std::nullopt;
    return stride && stride->as_integer() == 1;
  }

  /// Whether the right operand is contiguous along the depth and not along the columns, and every run is at least one
  /// vector long.
  bool right_lies_across() const {
    const Scalar right = roles_.factors.right;
    return right.accesses_buffer() && !roles_.outer_depth && is_contiguous(right.operand(0), roles_.depth) &&
           !is_contiguous(right.operand(0), roles_.columns) &&
           extent(roles_.depth).as_integer().value_or(0) / tiling_.depth.parts >= tiling_.lanes;
  }

  /// Whether successive elements of the left operand along the depth fall into the same cache set, and several panels
  /// would each suffer from that.
  bool left_collides() const {
    constexpr std::int64_t min_panels = 3;
    constexpr std::int64_t cache_way_bytes = 4096;
    const Scalar left = roles_.factors.left;
    if (!left.accesses_buffer() || !is_contiguous(left.operand(0), roles_.rows)) return false;
    const std::optional<Scalar> stride = stride_along(left.operand(0), roles_.depth);
    return stride && (*stride * size_of(dtype_) % cache_way_bytes).as_integer() == 0 &&
           tiling_.columns.max_units() >= min_panels;
  }

  /// With so few tiles of rows, a packed panel would hardly be used again.
  bool suits_reading_in_place() const {
    return tiling_.rows.units <= 3 && extent(roles_.rows).is_constant() && !roles_.outer_depth &&
           tiling_.partial_sums == 1 && needs_prefetching(roles_.factors.right) &&
           (fills_panels() || context_.target.has_masked_loads) &&
           extent(roles_.depth).as_integer() > max_terms_in_order;
  }

  /// The tiles then go along a few rows of the right operand at a time, which memory delivers as steady streams.
  void read_in_place() {
    is_right_in_place_ = true;
    tiling_.depth.limit_parts_to(rows_in_place);
  }

  bool packs_panels() const { return !packed_ && !is_right_in_place_; }
  std::int64_t run_length() const { return tiling_.outer_depth.longest_part() * tiling_.depth.longest_part(); }
  Scalar outer_index() const { return roles_.outer_depth ? index(*roles_.outer_depth) : pool_.integer(0); }
  bool fills_panels() const { return (extent(roles_.columns) % panel_width_).as_integer() == 0; }

  /// Whether a packed copy of `count` elements is worth its memory. It must fit in the second-level cache, or else be
  /// of modest size and not much larger than its source.
  bool is_worth_keeping(Scalar count) const {
    constexpr std::int64_t max_bytes = std::int64_t{16} << 20;
    const Scalar right = roles_.factors.right;
    const std::int64_t elements = context_.estimate(count);
    if (elements <= context_.target.l2_bytes / size_of(dtype_)) return true;
    return elements <= max_bytes / size_of(dtype_) && right.accesses_buffer() &&
           elements <= 2 * context_.estimate(context_.program.buffers[right.buffer()].count);
  }

  /// Packs all the panels into one buffer beforehand, if that saves packing each panel many times.
  std::optional<BufferId> pack_whole() {
    const Scalar columns = extent(roles_.columns);
    const Scalar count = kernel_.count(right_batches()) * packed_batch_size();
    if (!is_worth_keeping(count)) return std::nullopt;
    const BufferId whole = context_.program.add_buffer(dtype_, count);

    // The last panel is packed apart, so that the test for its padding does not slow the others.
    std::vector<Kernel> packings;
    for (const bool is_last : {false, true}) {
      const Range panels{is_last ? columns / panel_width_ : columns.like(0),
                         is_last ? ceil_div(columns, panel_width_) : columns / panel_width_};
      if ((panels.end - panels.begin).as_integer() != 0) packings.push_back(packing_of(panels, is_last, whole));
    }
    // Whether a packing can be hoisted depends only on what it reads.
    const bool is_hoisted = !packings.empty() && context_.hoist(packings.front());
    constexpr std::int64_t min_readers = 4;
    const std::int64_t readers =
        tiling_.rows.parts * context_.estimate(kernel_.count(roles_.batches & ~right_batches()));
    if (!is_hoisted && (readers < min_readers || !count.is_constant() || !left_streams())) return std::nullopt;
    for (const Kernel& packing : std::span(packings).subspan(is_hoisted ? 1 : 0)) {
      if (!is_hoisted || !context_.hoist(packing)) schedule(packing, context_);
    }
    return whole;
  }

  AxisSet right_batches() const { return roles_.batches & roles_.factors.right.axes(); }

  Scalar packed_batch_size() const {
    return ceil_div(extent(roles_.columns), panel_width_) * outer_depth_ * extent(roles_.depth) * panel_width_;
  }

  /// The kernel that packs a range of the panels into `whole`.
  Kernel packing_of(Range panels, bool has_padding, BufferId whole) const {
    Kernel packing;
    std::vector<Scalar> positions(kernel_.rank());
    const auto add_axis = [&](Scalar length) {
      packing.extents.push_back(length);
      return index(packing.rank() - 1);
    };
    for (const int axis : axes_in(right_batches())) positions[axis] = add_axis(extent(axis));
    const Scalar first_column = (add_axis(panels.end - panels.begin) + panels.begin) * panel_width_;
    const Scalar outer = add_axis(outer_depth_);
    if (roles_.outer_depth) positions[*roles_.outer_depth] = outer;
    positions[roles_.depth] = add_axis(extent(roles_.depth));
    const Scalar in_panel = add_axis(pool_.integer(panel_width_));
    positions[roles_.columns] = first_column + in_panel;
    const Scalar offset = index_replacer(positions)(packed_offset(first_column.like(0), first_column.like(0))) +
                          (first_column * outer_depth_ + outer * panel_width_) * extent(roles_.depth) + in_panel;
    packing.stores = {
        {whole, offset, has_padding ? padded_right(positions) : index_replacer(positions)(roles_.factors.right)}};
    return packing;
  }

  /// The offset of a panel's row in the buffer that holds all the panels.
  Scalar packed_offset(Scalar first_column, Scalar outer) const {
    return kernel_.position(right_batches()) * packed_batch_size() +
           (first_column * outer_depth_ + outer * panel_width_) * extent(roles_.depth) +
           index(roles_.depth) * panel_width_;
  }

  /// The right factor at a column that may lie past the last one, where any finite or repeated value will do.
  Scalar padded_right(std::vector<Scalar> positions) const {
    const Scalar right = roles_.factors.right;
    const Scalar exists = positions[roles_.columns] < extent(roles_.columns);
    if (context_.target.has_masked_loads && right.opcode() == Opcode::Load &&
        constant_stride(right.operand(0), roles_.columns) == 1) {
      const Scalar offset = index_replacer(positions)(right.operand(0));
      return select(exists, pool_.load(dtype_, right.buffer(), select(exists, offset, 0)), 0);
    }
    positions[roles_.columns] = min(positions[roles_.columns], extent(roles_.columns) - 1);
    return index_replacer(positions)(right);
  }

  /// Has the tasks store partial sums, in place of the product's own stores.
  void store_partial_sums() {
    partial_sums_.emplace(context_.program, Combine::Add, dtype_, kernel_.count(kernel_.outer()),
                          pool_.integer(tiling_.partial_sums));
    kernel_.stores = {{partial_sums_->buffer(), kernel_.position(kernel_.outer()), pool_.carried(dtype_)}};
  }

  std::string description() const {
    std::string text = fmt::format("register tiles of {} x {}", tiling_.rows.unit, tiling_.columns.unit);
    if (packed_) text += ", packed beforehand";
    if (is_right_in_place_) text += ", read in place";
    if (tiling_.partial_sums > 1) text += fmt::format(", {} partial sums", tiling_.partial_sums);
    return text;
  }

  /// Each thread takes consecutive blocks. So in the numbering of the blocks, the axis that threads divide changes more
  /// slowly than the other axis.
  void locate_block(Scalar number) {
    const auto next_digit = [&](Scalar base) {
      const Scalar rest = number / base;
      const Scalar digit = number % base;
      number = rest;
      return digit;
    };
    const auto next_part = [&](int axis, const Cut& cut) {
      return cut.part_of(extent(axis), next_digit(cut.parts_of(extent(axis))));
    };
    if (roles_.divides_columns) rows_ = next_part(roles_.rows, tiling_.rows);
    columns_ = next_part(roles_.columns, tiling_.columns);
    if (!roles_.divides_columns) rows_ = next_part(roles_.rows, tiling_.rows);
    batch_position_.resize(kernel_.rank());
    std::vector<int> batch_axes = axes_in(roles_.batches);
    std::ranges::reverse(batch_axes);
    for (const int axis : batch_axes) batch_position_[axis] = next_digit(extent(axis));
    partial_sum_ = tiling_.partial_sums > 1 ? number : pool_.integer(0);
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

  Scalar step_in_run(const Panel& panel) const {
    return (outer_index() - panel.outer_depth.begin) * tiling_.depth.longest_part() +
           (index(roles_.depth) - panel.depth.begin);
  }

  Scalar panel_offset(const Panel& panel) const { return step_in_run(panel) * panel_width_ + nest_.lane(); }

  /// The offset, in the packed left operand, of the current tile's first row.
  Scalar left_offset(const Panel& panel) const {
    return (index(roles_.rows) - rows_.begin) * run_length() + step_in_run(panel) * tiling_.rows.unit;
  }

  Scalar from_panel(const Panel& panel, int first_lane) const {
    if (is_right_in_place_) {
      std::vector<Scalar> positions = batch_position_;
      positions[roles_.columns] = panel.first_column + first_lane + nest_.lane();
      return fills_panels() ? index_replacer(positions)(roles_.factors.right) : padded_right(positions);
    }
    if (!packed_) return nest_.reload(panel_, panel_offset(panel) + first_lane);
    const Scalar row = index_replacer(batch_position_)(packed_offset(panel.first_column, outer_index()));
    return pool_.load(dtype_, *packed_, row + (nest_.lane() + first_lane));
  }

  void along_panel(const Panel& panel, const NestBuilder::Body& body) {
    const auto along_inner_depth = [&] { nest_.loop(roles_.depth, panel.depth, 1, body); };
    if (!roles_.outer_depth) return along_inner_depth();
    nest_.loop(*roles_.outer_depth, panel.outer_depth, 1, along_inner_depth);
  }

  void multiply_block(bool skipping) {
    const Scalar runs_per_outer_index = tiling_.depth.parts_of(extent(roles_.depth));
    const Scalar runs = tiling_.outer_depth.parts_of(outer_depth_) * runs_per_outer_index;
    const bool accumulates = runs.as_integer() != 1 || tiling_.partial_sums > 1;
    if (accumulates) nest_.clear(block_, tiling_.lanes);
    const Range own_runs = even_part(runs, pool_.integer(tiling_.partial_sums), partial_sum_);
    nest_.loop(own_runs, 1, [&](Scalar run) {
      const Range outer_depth = tiling_.outer_depth.part_of(outer_depth_, run / runs_per_outer_index);
      const Range whole_run =
          tiling_.depth.part_of(extent(roles_.depth), roles_.outer_depth ? run % runs_per_outer_index : run);
      const Range depth =
          skipping ? whole_run : sparsity_.without_absent_end(nest_, whole_run, rows_, columns_, batch_position_);
      if (left_ && !skipping) pack_left({columns_.begin, outer_depth, depth});
      nest_.loop(columns_, panel_width_, [&](Scalar first_column) {
        const Panel panel{first_column, outer_depth, depth};
        nest_.when(is_used(rows_, panel), [&] { multiply_panel(panel, skipping, accumulates); });
      });
      if (dtype_ == DType::Float32) gather_in_float64(run, own_runs, runs > max_terms_per_total * tiling_.partial_sums);
    });
  }

  Scalar is_used(Range rows, const Panel& panel) const {
    const Range columns{panel.first_column, panel.first_column + panel_width_};
    return index_replacer(batch_position_)(sparsity_.is_any_result_used(rows, columns));
  }

  void multiply_panel(const Panel& panel, bool skipping, bool accumulates) {
    if (packs_panels()) pack(panel);
    // A second attempt is rare, so it takes one row at a time, which is far less code.
    if (skipping) return nest_.loop(roles_.rows, rows_, 1, [&] { multiply_tile(panel, true, accumulates); });
    const Range tile_rows{index(roles_.rows), index(roles_.rows) + tiling_.rows.unit};
    nest_.loop(roles_.rows, rows_, tiling_.rows.unit, [&] {
      prefetch_next_panel(panel);
      if (!accumulates) prefetch_for_stores(panel);
      nest_.when(is_used(tile_rows, panel), [&] { multiply_tile(panel, false, accumulates); });
    });
  }

  /// With very many runs, a float32 block would lose digits. So after every `max_terms_per_total` runs, the block is
  /// added to float64 totals and cleared. After the last run, the totals are copied back into the block.
  void gather_in_float64(Scalar run, Range own_runs, Scalar is_deep) {
    const Scalar done = run + 1 - own_runs.begin;
    const Scalar is_last = run + 1 == own_runs.end;
    nest_.when(is_deep & (is_last | (done % max_terms_per_total == 0)), [&] {
      const Scalar results = kernel_.count(kernel_.outer());
      if (!totals_)
        totals_.emplace(context_.program, Combine::Add, DType::Float64, select(is_deep, results, 0),
                        pool_.integer(tiling_.partial_sums));
      const Scalar position = kernel_.position(kernel_.outer() & ~axis_bit(roles_.columns)) * extent(roles_.columns) +
                              index(roles_.columns);
      const Scalar offset =
          at(roles_.columns, index(roles_.columns) + nest_.lane())(totals_->offset(partial_sum_, position));
      const Scalar total =
          totals_->accumulated(nest_.reload(totals_->buffer(), offset), result(), done <= max_terms_per_total);
      for_each_result([&](int lanes) {
        nest_.write(lanes, {{totals_->buffer(), offset, total},
                            {block_, block_offset(index(roles_.columns)), select(is_last, total, 0)}});
      });
    });
  }

  void pack(const Panel& panel) {
    if (right_lies_across()) return pack_transposed(panel);
    const Scalar column = index(roles_.columns);
    const Assignment copy{panel_, panel_offset(panel) + (column - panel.first_column),
                          at(roles_.columns, column + nest_.lane())(roles_.factors.right)};
    const Range columns{panel.first_column, min(panel.first_column + panel_width_, extent(roles_.columns))};
    nest_.sweep(roles_.columns, columns, extent(roles_.columns),
                sweep_widths(tiling_.lanes, panel_width_ / tiling_.lanes),
                [&](int lanes) { along_panel(panel, [&] { nest_.write(lanes, {copy}); }); });
  }

  /// Packs by transposing squares. The last square along the depth overlaps the square before it, and the padding
  /// repeats the last column.
  void pack_transposed(const Panel& panel) {
    const int side = tiling_.lanes;
    nest_.loop({pool_.integer(0), pool_.integer(panel_width_)}, side, [&](Scalar across) {
      nest_.loop(panel.depth, side, [&](Scalar step) {
        const Scalar first = min(step, panel.depth.end - side);
        const Scalar source = at(roles_.depth, first + nest_.lane())(roles_.factors.right);
        const Scalar target = (first - panel.depth.begin) * panel_width_ + across + nest_.lane();
        std::vector<Assignment> square;
        for (int i = 0; i < side; ++i) {
          const Scalar column = panel.first_column + across + i;
          square.push_back(
              {panel_, target + i * panel_width_,
               at(roles_.columns, fills_panels() ? column : min(column, extent(roles_.columns) - 1))(source)});
        }
        nest_.write_transposed(std::move(square));
      });
    });
  }

  void pack_left(const Panel& panel) {
    const int height = tiling_.rows.unit;
    const Scalar count = extent(roles_.rows);
    const Scalar row = index(roles_.rows) + nest_.lane();
    const auto copy = [&](Scalar source_row) {
      nest_.write(height,
                  {{*left_, left_offset(panel) + nest_.lane(), at(roles_.rows, source_row)(roles_.factors.left)}});
    };
    const Scalar whole_end = (count % height).as_integer() == 0 ? rows_.end : min(rows_.end, count - count % height);
    along_panel(panel, [&] {
      nest_.loop(roles_.rows, {rows_.begin, whole_end}, height, [&] { copy(row); });
      if (!whole_end.is(rows_.end))
        nest_.loop(roles_.rows, {whole_end, rows_.end}, height, [&] { copy(min(row, count - 1)); });
    });
  }

  /// Whether the load reads short pieces that lie far apart in a large array. Hardware prefetchers do not predict that.
  bool needs_prefetching(Scalar load) const {
    if (load.opcode() != Opcode::Load || load.operand(0).reads_memory()) return false;
    const std::optional<Scalar> stride = stride_along(load.operand(0), roles_.columns);
    const std::int64_t bytes = context_.estimate(kernel_.count(load.axes())) * size_of(load.dtype());
    return stride && stride->as_integer() == 1 && bytes > context_.target.l2_bytes;
  }

  /// Each tile prefetches a few rows of the next panel, so that they arrive while the core is busy multiplying.
  void prefetch_next_panel(const Panel& panel) {
    if (!packs_panels() || roles_.outer_depth || !needs_prefetching(roles_.factors.right)) return;
    const Scalar wraps = panel.first_column + panel_width_ >= columns_.end;
    const Scalar column = select(wraps, columns_.begin, panel.first_column + panel_width_);
    const std::int64_t rows_per_tile = tiling_.depth.max_units() / tiling_.rows.max_units() + 1;
    const Scalar first = select(wraps, panel.depth.end, panel.depth.begin) +
                         (index(roles_.rows) - rows_.begin) / tiling_.rows.unit * rows_per_tile;
    const Scalar load = at(roles_.columns, column)(roles_.factors.right);
    nest_.loop(roles_.depth, {first, min(first + rows_per_tile, extent(roles_.depth))}, 1,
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

  void multiply_tile(const Panel& panel, bool skipping, bool accumulates) {
    const Scalar lane = nest_.lane();
    const bool fits_rows = (extent(roles_.rows) % tiling_.rows.unit).as_integer() == 0;
    const auto step = [&](int i, int first_lane, Scalar total) {
      const Scalar row = index(roles_.rows) + i;
      ScalarRewriter in_row = at(roles_.rows, fits_rows ? row : min(row, extent(roles_.rows) - 1));
      const Scalar left =
          left_ && !skipping ? nest_.reload(*left_, left_offset(panel) + i) : in_row(roles_.factors.left);
      const Scalar right = from_panel(panel, first_lane);
      const Scalar next = multiply_add_(left, right, total);
      if (!skipping) return next;
      const auto locate = [&](Scalar x) {
        return at(roles_.columns, panel.first_column + first_lane + lane)(in_row(x));
      };
      return select(roles_.factors.is_skipped_for(left, right, locate), total, next);
    };
    const auto finish = [&](int i, int first_lane, Scalar total) {
      const Scalar offset = block_offset(panel.first_column) + (i * block_width_ + first_lane);
      return Assignment{block_, offset, accumulates ? nest_.reload(block_, offset) + total : total};
    };
    const auto along_depth = [&](const NestBuilder::Body& body) {
      along_panel(panel, [&] {
        const Scalar later_column = panel.first_column + 2 * panel_width_;
        const Scalar wraps = later_column >= columns_.end;
        if (is_right_in_place_)
          nest_.prefetch(
              at(roles_.columns, select(wraps, later_column - (columns_.end - columns_.begin), later_column))(at(
                  roles_.depth, index(roles_.depth) + cast(wraps, DType::Int64) * rows_in_place)(roles_.factors.right)),
              panel_width_);
        body();
      });
    };
    RegisterTile tile = tiling_.register_tile(dtype_);
    if (skipping) tile.rows = 1;
    tile.multiply(nest_, along_depth, step, finish);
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
      const Scalar offset = partial_sums_ ? partial_sums_->offset(partial_sum_, store.offset) : store.offset;
      assignments.push_back({store.buffer, for_lanes(offset), with_result(for_lanes(store.value))});
    }
    for_each_result([&](int lanes) { nest_.write(lanes, assignments); });
  }

  Kernel kernel_;
  const ScheduleContext& context_;
  const MultiplyAdd& multiply_add_;
  ScalarPool& pool_;
  NestBuilder nest_;
  ProductRoles roles_;
  ProductSparsity sparsity_;
  DType dtype_;
  Scalar outer_depth_;
  Tiling tiling_;
  int panel_width_;
  std::optional<BufferId> packed_;
  bool is_right_in_place_ = false;
  std::int64_t block_width_;
  BufferId panel_;
  BufferId block_;
  std::optional<BufferId> left_;
  std::optional<PartialSums> partial_sums_;
  std::optional<PartialSums> totals_;
  /// The current block.
  Range rows_;
  Range columns_;
  Scalar partial_sum_;
  std::vector<Scalar> batch_position_;
};

}  // namespace

void schedule_product(const Kernel& kernel, const ScheduleContext& context, const MultiplyAdd& multiply_add) {
  ProductSchedule(kernel, context, multiply_add).build();
}

}  // namespace kroton::codegen
