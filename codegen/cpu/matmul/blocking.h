#pragma once

#include "codegen/cpu/matmul/register_tile.h"

namespace kroton::codegen {

/// A sum of no more terms than this is never cut, so it has the same bits however the other axes are blocked.
inline constexpr std::int64_t max_terms_in_order = 128;

/// The extents of one matrix product, and how many such products there are.
struct ProductSize {
  std::int64_t batches;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t depth;
  std::int64_t outer_depth;
};

/// How one axis is cut: into units that a tile spans, and into parts of as even a number of units as can be.
struct Cut {
  int unit = 1;
  std::int64_t units = 1;
  std::int64_t parts = 1;
  bool is_divided = false;

  static Cut into(std::int64_t extent, int unit) { return {unit, (extent + unit - 1) / unit}; }
  /// Takes as few parts as leave none longer than this, or than a unit.
  void limit_parts_to(std::int64_t length);
  /// Takes an even number of parts, to keep two threads equally busy.
  void divide_among_threads();

  /// A free extent gets as many parts as it needs, none longer than was planned.
  Scalar parts_of(Scalar extent) const;
  Range part_of(Scalar extent, Scalar part) const;

  std::int64_t max_units() const { return (units + parts - 1) / parts; }
  std::int64_t longest_part() const { return max_units() * unit; }
};

/// How a product is cut up: into blocks, one to a task; each block into panels of the right operand, which stay in the
/// first-level cache; and each panel's product into tiles, which stay in registers.
struct Tiling {
  int lanes = 1;
  Cut rows;
  Cut columns;
  Cut depth;
  /// A panel takes several laps if the depth is short.
  Cut outer_depth;
  /// Into how many partial sums tasks divide each sum. It is 1 unless the results are few and the depth is great.
  int partial_sums = 1;

  RegisterTile register_tile(DType dtype) const { return {dtype, rows.unit, columns.unit, lanes}; }
};

/// The units of the rows and the columns, with everything in one part.
Tiling choose_tile(std::int64_t rows, std::int64_t columns, DType dtype, const Target& target);

/// Threads will have different columns if `by_columns`, and otherwise different rows. The tile is the same whether or
/// not both operands `stream`: lie in memory in the order of the depth, the right one packed beforehand.
Tiling choose_tiling(const ProductSize& size, DType dtype, const Target& target, bool by_columns, bool stream);

}  // namespace kroton::codegen
