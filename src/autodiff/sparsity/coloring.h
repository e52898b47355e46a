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
  friend bool operator==(const Pattern&, const Pattern&) = default;
};

struct Coloring {
  static constexpr std::int32_t none = -1;
  std::int32_t count = 0;
  std::vector<std::int32_t> colors{};
};

struct Compression {
  /// Where an entry is looked for first.
  enum class First : std::uint8_t {
    Rows,         ///< In its row's reverse product, if the row has a colour. Otherwise in its column's forward product.
    Columns,      ///< The other way round.
    MirrorImage,  ///< At its mirror image, if its row, as a column, has a dense colour. No row has a colour.
  };

  Coloring columns;
  Coloring rows;
  First first = First::Rows;
  std::int32_t first_dense_color = 0;

  std::int32_t product_count() const { return columns.count + rows.count; }
};

/// Uses only the given direction, unless that is `Cheaper`.
Compression compress(const Pattern& pattern, Direction direction);

/// For a symmetric matrix, whose dense rows are its dense columns.
Compression compress_symmetric(const Pattern& pattern);

}  // namespace kroton
