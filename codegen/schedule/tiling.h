#pragma once

#include "codegen/schedule/schedule.h"

namespace kroton::codegen {

/// The extents of one matrix product, and how many such products there are.
struct ProductSize {
  std::int64_t batches;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t depth;
  std::int64_t laps;
};

/// How one axis is cut: into units that a tile spans, and into parts of as even a number of units as can be.
struct Cut {
  int unit = 1;
  std::int64_t units = 1;
  std::int64_t parts = 1;

  std::int64_t most_units() const { return (units + parts - 1) / parts; }
  std::int64_t longest_part() const { return most_units() * unit; }
};

/// How a product is cut up: into blocks, one to a task; each block into panels of the right operand, which stay in the
/// first-level cache; and each panel's product into tiles, which stay in registers.
struct Tiling {
  int lanes = 1;
  Cut rows;
  Cut columns;
  Cut depth;
  /// A panel takes several laps if the depth is short.
  Cut laps;
};

/// Threads will have different columns if `by_columns`, and otherwise different rows. The tile is the same whether or
/// not both operands `stream`: lie in memory in the order of the depth, the right one packed beforehand.
Tiling choose_tiling(const ProductSize& size, DType dtype, const Target& target, bool by_columns, bool stream);

}  // namespace kroton::codegen
