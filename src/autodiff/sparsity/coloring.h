#pragma once

// Colouring. Columns that share no row can have one *colour*, and one forward product with the sum of their unit
// vectors then gives them all. The same goes for rows and reverse products. A dense row would force a colour for each
// column, so the few dense rows are computed in reverse and the others forwards; or the other way round.

#include <kroton/derivatives.h>

#include <cstdint>
#include <span>
#include <vector>

namespace kroton {

/// The places of a matrix's entries, in compressed rows. The columns of each row ascend.
struct Pattern {
  std::int32_t column_count = 0;
  std::vector<std::int32_t> starts{0};
  std::vector<std::int32_t> columns{};

  std::int32_t row_count() const { return static_cast<std::int32_t>(starts.size()) - 1; }
  std::span<const std::int32_t> row(std::int32_t i) const {
    return std::span(columns).subspan(starts[i], starts[i + 1] - starts[i]);
  }
  Pattern transposed() const;
};

struct Coloring {
  static constexpr std::int32_t none = -1;
  std::int32_t count = 0;
  std::vector<std::int32_t> colors{};
};

/// An entry whose row has a colour comes from that colour's reverse product, and any other entry from the forward
/// product of its column's colour. If `columns_first` is set, the roles are swapped.
struct Compression {
  Coloring columns;
  Coloring rows;
  bool columns_first = false;
};

/// Uses only the given direction, unless that is `Cheaper`.
Compression compress(const Pattern& pattern, Direction direction);

/// For a symmetric matrix, whose products are the same in both directions. An entry whose row has no colour, and whose
/// column has one as a row, is taken from its mirror image.
Compression compress_symmetric(const Pattern& pattern);

}  // namespace kroton
