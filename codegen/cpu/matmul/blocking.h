#pragma once

// Chooses how a matrix product is cut up for a CPU's registers, caches and threads. product.cpp has the loops that
// follow these choices.

#include "codegen/cpu/matmul/register_tile.h"

namespace kroton::codegen {

/// A sum of at most this many terms is never cut, so it has the same bits however the other axes are blocked.
inline constexpr std::int64_t max_terms_in_order = 128;

/// The extents of one matrix product, and how many such products there are.
struct ProductSize {
  std::int64_t batches;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t depth;
  std::int64_t outer_depth;
};

/// How one axis is cut. A *unit* is the length that one tile spans. A *part* is a range of whole units, and the parts
/// are as equal as possible.
struct Cut {
  int unit = 1;
  std::int64_t units = 1;
  std::int64_t parts = 1;
  bool is_divided = false;

  static Cut into(std::int64_t extent, int unit) { return {unit, (extent + unit - 1) / unit}; }
  /// Uses the fewest parts for which no part is longer than `length`. A part always has at least one unit.
  void limit_parts_to(std::int64_t length);
  /// Uses an even number of parts, to keep two threads equally busy.
  void divide_among_threads();

  /// A free extent gets as many parts as it needs, none longer than was planned.
  Scalar parts_of(Scalar extent) const;
  Range part_of(Scalar extent, Scalar part) const;

  std::int64_t max_units() const { return (units + parts - 1) / parts; }
  std::int64_t longest_part() const { return max_units() * unit; }
};

/// How a product is cut up, at three levels. The results are cut into blocks, and each block belongs to one task. A
/// block reads the right operand in panels, which stay in the first-level cache. The product with a panel is cut into
/// tiles, which stay in registers. A *run* is the range of the depth that one panel covers.
struct Tiling {
  int lanes = 1;
  Cut rows;
  Cut columns;
  Cut depth;
  /// If the depth is short, one panel covers several indices of the outer depth.
  Cut outer_depth;
  /// Into how many partial sums tasks divide each sum. It is 1 unless the results are few and the depth is great.
  int partial_sums = 1;

  RegisterTile register_tile(DType dtype) const { return {dtype, rows.unit, columns.unit, lanes}; }
};

/// Chooses the register tile, which gives the units of the rows and the columns. Each axis is left as one part.
Tiling choose_tile(std::int64_t rows, std::int64_t columns, DType dtype, const Target& target);

/// Threads get different columns if `by_columns` is set, and otherwise different rows. `stream` says that both operands
/// lie in memory in the order of the depth, with the right operand packed beforehand. The register tile does not depend
/// on `stream`.
Tiling choose_tiling(const ProductSize& size, DType dtype, const Target& target, bool by_columns, bool stream);

}  // namespace kroton::codegen
