#include "codegen/cpu/matmul/blocking.h"

#include <algorithm>
#include <bit>

#include "codegen/schedule/cost.h"

namespace kroton::codegen {
namespace {

/// Each panel is packed once for this many rows. Those rows of the left operand must stay in the second-level cache.
constexpr std::int64_t max_block_rows = 144;
/// Operands that stream arrive from any cache as fast as they are used, so only rounding error limits the number of
/// terms in a run.
constexpr std::int64_t longest_run = 1024;
constexpr int max_tile_rows = 8;
constexpr int max_tile_vectors = 5;

/// The cycles that all the tiles take for one index along the depth, padding included.
double cycles_per_step(const Tiling& tiling) {
  return static_cast<double>(tiling.rows.units * tiling.columns.units) *
         cycles_per_tile_step(tiling.rows.unit, tiling.columns.unit / tiling.lanes);
}

bool try_doubling(Cut& cut) {
  if (2 * cut.parts > cut.units) return false;
  // Parts of one unit and of two would be too unequal.
  cut.parts = 4 * cut.parts > cut.units ? cut.units : 2 * cut.parts;
  return true;
}

/// Up to this many blocks are made readily. More help only where there are more cores, so each must be large.
constexpr double few_blocks = 8;

double affordable_blocks(double cycles, double cycles_per_block) {
  constexpr double max_blocks = 64;
  constexpr double cycles_per_further_block = 100'000;
  return std::min(cycles / cycles_per_block, std::clamp(cycles / cycles_per_further_block, few_blocks, max_blocks));
}

/// Cuts the results into enough blocks to keep the threads evenly busy.
void cut_for_threads(Tiling& tiling, double blocks_wanted, bool by_columns) {
  constexpr std::int64_t min_rows_to_cut_further = 96;
  if (blocks_wanted < 2) return;
  Cut& divided = by_columns ? tiling.columns : tiling.rows;
  divided.divide_among_threads();
  // Prefer to cut the columns, because that does not repeat any packing.
  const auto doubled = [&] { return static_cast<double>(2 * tiling.rows.parts * tiling.columns.parts); };
  while (doubled() <= blocks_wanted) {
    if (try_doubling(tiling.columns)) continue;
    if (doubled() > few_blocks && tiling.rows.longest_part() < min_rows_to_cut_further) break;
    if (!try_doubling(tiling.rows)) break;
  }
  const std::int64_t blocks = tiling.rows.parts * tiling.columns.parts;
  if (blocks % 2 == 1 && static_cast<double>(blocks) < few_blocks) try_doubling(tiling.rows);
}

}  // namespace

void Cut::limit_parts_to(std::int64_t length) {
  parts = into(units, static_cast<int>(std::max<std::int64_t>(length / unit, 1))).units;
}

void Cut::divide_among_threads() {
  parts = std::min(parts + parts % 2, units);
  is_divided = true;
}

Scalar Cut::parts_of(Scalar extent) const {
  if (extent.is_constant()) return extent.like(parts);
  const Scalar min_parts = ceil_div(extent, longest_part());
  return is_divided ? min(min_parts + (min_parts & 1), ceil_div(extent, unit)) : min_parts;
}

Range Cut::part_of(Scalar extent, Scalar part) const {
  const Range own = even_part(ceil_div(extent, unit), parts_of(extent), part);
  return {own.begin * unit, min(own.end * unit, extent)};
}

Tiling choose_tile(std::int64_t rows, std::int64_t columns, DType dtype, const Target& target) {
  const int lanes = target.lanes(dtype);
  Tiling best{lanes, Cut::into(rows, 1), Cut::into(columns, lanes), {}, {}};
  for (int vectors = 1; vectors <= max_tile_vectors; ++vectors) {
    // Besides the accumulators, registers hold a row of the panel, one element of the left operand, and a product if
    // the target has no FMA.
    const int other_registers = vectors + (target.arithmetic.fused_multiply_add ? 1 : 2);
    for (int height = 1; height <= max_tile_rows && height * vectors + other_registers <= target.vector_registers;
         ++height) {
      const Tiling tiling{lanes, Cut::into(rows, height), Cut::into(columns, vectors * lanes), {}, {}};
      if (cycles_per_step(tiling) < cycles_per_step(best)) best = tiling;
    }
  }
  return best;
}

Tiling choose_tiling(const ProductSize& size, DType dtype, const Target& target, bool by_columns, bool stream) {
  Tiling tiling = choose_tile(size.rows, size.columns, dtype, target);
  tiling.depth = Cut::into(size.depth, 1);
  tiling.outer_depth = Cut::into(size.outer_depth, 1);
  const double cycles = cycles_per_step(tiling) * static_cast<double>(size.depth * size.outer_depth);

  // A panel gets half the first-level cache, unless its runs would be so short that loading and storing the tile would
  // matter.
  const std::int64_t panel_row_bytes = std::int64_t{tiling.columns.unit} * size_of(dtype);
  const std::int64_t panel_rows =
      stream ? longest_run : std::max(target.l1_bytes / 2 / panel_row_bytes, max_terms_in_order);
  tiling.depth.limit_parts_to(panel_rows);
  tiling.outer_depth.limit_parts_to(panel_rows / tiling.depth.longest_part());
  const std::int64_t run_bytes = tiling.outer_depth.longest_part() * tiling.depth.longest_part() * size_of(dtype);
  tiling.rows.limit_parts_to(std::min(target.l2_bytes * 3 / 4 / run_bytes, max_block_rows));
  // A block of results lives on the task's stack.
  const std::int64_t max_block_bytes = target.l2_bytes / 4;
  // In a shallow product, storing takes longer than multiplying. Storing whole rows then matters more than packing less
  // often.
  constexpr std::int64_t shallow = 16;
  const std::int64_t whole_rows = max_block_bytes / (tiling.columns.longest_part() * size_of(dtype));
  if (size.depth * size.outer_depth <= shallow && whole_rows < tiling.rows.longest_part())
    tiling.rows.limit_parts_to(std::max(whole_rows, shallow));
  tiling.columns.limit_parts_to(max_block_bytes / (tiling.rows.longest_part() * size_of(dtype)));

  constexpr std::int64_t min_depth_per_result = 16;
  const std::int64_t runs = tiling.depth.parts * tiling.outer_depth.parts;
  if (size.batches == 1 && size.depth * size.outer_depth >= min_depth_per_result * std::max(size.rows, size.columns) &&
      runs >= 4) {
    const double affordable = std::min(affordable_blocks(cycles, min_parallel_cycles), static_cast<double>(runs) / 2);
    tiling.partial_sums = static_cast<int>(std::bit_floor(static_cast<unsigned>(std::max(affordable, 1.0))));
    if (tiling.partial_sums > 1) return tiling;
  }
  const auto batches = static_cast<double>(size.batches);
  cut_for_threads(tiling, affordable_blocks(cycles * batches, min_parallel_cycles / 2.0) / batches, by_columns);
  return tiling;
}

}  // namespace kroton::codegen
