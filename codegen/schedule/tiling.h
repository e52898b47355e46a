#pragma once

#include "codegen/schedule/schedule.h"

namespace kroton::codegen {

/// The extents of one matrix product, and how many such products there are.
struct ProductSize {
  std::int64_t batches;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t depth;
};

/// How a product is cut up: into blocks, one to a task; each block into panels of the right operand, which stay in the
/// first-level cache; and each panel's product into tiles, which stay in registers.
struct Tiling {
  int lanes;
  int tile_rows;
  int tile_vectors;
  std::int64_t panel_depth;
  std::int64_t block_rows;
  std::int64_t block_columns;
  /// The multiplier's time for the whole product, padding included.
  double cycles;

  int panel_columns() const { return tile_vectors * lanes; }
};

Tiling choose_tiling(const ProductSize& size, DType dtype, const Target& target);

}  // namespace kroton::codegen
