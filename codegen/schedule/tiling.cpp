#include "codegen/schedule/tiling.h"

#include <algorithm>
#include <limits>

#include "codegen/schedule/walk.h"

namespace kroton::codegen {
namespace {

/// A block of results lives on the task's stack.
constexpr std::int64_t most_block_bytes = std::int64_t{64} * 1024;
/// Each panel is packed once for this many rows, whose part of the left operand must stay in the second-level cache.
constexpr std::int64_t most_block_rows = 144;
constexpr int most_tile_rows = 8;
constexpr int most_tile_vectors = 4;

std::int64_t parts_of(std::int64_t count, std::int64_t size) { return (count + size - 1) / size; }

/// The multiple of `unit` that cuts `count` into `parts` most evenly.
std::int64_t even_share(std::int64_t count, std::int64_t parts, std::int64_t unit) {
  return parts_of(parts_of(count, unit), parts) * unit;
}

/// Current cores start two multiplications and two loads a cycle, and a multiplication takes four to finish.
double cycles_a_step(int rows, int vectors) {
  constexpr double loop_overhead = 0.25;
  return std::max({rows * vectors / 2.0, (rows + vectors) / 2.0, 4.0}) + loop_overhead;
}

void choose_tile(Tiling& tiling, const ProductSize& size, const Target& target) {
  tiling.cycles = std::numeric_limits<double>::infinity();
  for (int vectors = 1; vectors <= most_tile_vectors; ++vectors) {
    // Beside the accumulators: a row of the panel, one element of the left operand, and without FMA a product.
    const int spare_registers = vectors + (target.arithmetic.fused_multiply_add ? 1 : 2);
    for (int rows = 1; rows <= most_tile_rows && rows * vectors + spare_registers <= target.vector_registers; ++rows) {
      const std::int64_t tiles =
          parts_of(size.rows, rows) * parts_of(size.columns, std::int64_t{vectors} * tiling.lanes);
      const double cycles = static_cast<double>(tiles) * cycles_a_step(rows, vectors) * static_cast<double>(size.depth);
      if (cycles >= tiling.cycles) continue;
      tiling.cycles = cycles;
      tiling.tile_rows = rows;
      tiling.tile_vectors = vectors;
    }
  }
  tiling.cycles *= static_cast<double>(size.batches);
}

void choose_blocks(Tiling& tiling, const ProductSize& size, DType dtype) {
  const auto cut = [&](std::int64_t row_parts, std::int64_t column_parts) {
    tiling.block_rows = even_share(size.rows, row_parts, tiling.tile_rows);
    tiling.block_columns = even_share(size.columns, column_parts, tiling.panel_columns());
  };
  std::int64_t row_parts = parts_of(size.rows, most_block_rows);
  cut(row_parts, 1);
  const std::int64_t most_panels = most_block_bytes / (tiling.block_rows * tiling.panel_columns() * size_of(dtype));
  const std::int64_t panels = parts_of(size.columns, tiling.panel_columns());
  std::int64_t column_parts = parts_of(panels, std::max<std::int64_t>(most_panels, 1));

  // Enough tasks to keep a few threads evenly busy, if the work pays for them. Cutting columns repeats no packing.
  const auto wanted = static_cast<std::int64_t>(std::min(2 * tiling.cycles / cycles_worth_sharing, 8.0));
  while (2 * size.batches * row_parts * column_parts <= wanted) {
    (2 * column_parts <= panels && panels % (2 * column_parts) == 0 ? column_parts : row_parts) *= 2;
  }
  cut(row_parts, column_parts);
}

}  // namespace

Tiling choose_tiling(const ProductSize& size, DType dtype, const Target& target) {
  Tiling tiling{};
  tiling.lanes = target.lanes(dtype);
  choose_tile(tiling, size, target);
  // Half the cache for the panel, unless that would make the tile's loads and stores count.
  constexpr std::int64_t least_depth = 128;
  const std::int64_t fitting_depth = target.l1_bytes / 2 / (tiling.panel_columns() * size_of(dtype));
  tiling.panel_depth = even_share(size.depth, parts_of(size.depth, std::max(fitting_depth, least_depth)), 1);
  choose_blocks(tiling, size, dtype);
  return tiling;
}

}  // namespace kroton::codegen
