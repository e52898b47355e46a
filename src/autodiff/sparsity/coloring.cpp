#include "autodiff/sparsity/coloring.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <limits>
#include <numeric>
#include <optional>

namespace kroton {
namespace {

using Filter = std::function<bool(std::int32_t)>;
constexpr std::int32_t no_limit = std::numeric_limits<std::int32_t>::max();

/// Gives each wanted row the lowest colour that no earlier row has in any of its wanted columns. It is empty if that
/// takes `limit` colours or more. A row with no such column gets no colour.
std::optional<Coloring> color_rows(const Pattern& pattern, const Filter& wants_row, const Filter& wants_column,
                                   std::int32_t limit) {
  constexpr int word_bits = 64;
  Coloring coloring{0, std::vector(pattern.row_count(), Coloring::none)};
  // For each column, a bit for each colour that it has met.
  std::vector<std::vector<std::uint64_t>> met(pattern.column_count);
  std::vector<std::int32_t> columns;
  for (std::int32_t row = 0; row < pattern.row_count(); ++row) {
    columns.clear();
    if (wants_row(row)) std::ranges::copy_if(pattern.row(row), std::back_inserter(columns), wants_column);
    if (columns.empty()) continue;
    std::int32_t color = 0;
    for (std::size_t word = 0; color == static_cast<std::int32_t>(word * word_bits); ++word) {
      std::uint64_t taken = 0;
      for (const std::int32_t column : columns) taken |= word < met[column].size() ? met[column][word] : 0;
      color += std::countr_one(taken);
    }
    if (color + 1 >= limit) return std::nullopt;
    for (const std::int32_t column : columns) {
      met[column].resize(std::max<std::size_t>(met[column].size(), color / word_bits + 1));
      met[column][color / word_bits] |= std::uint64_t{1} << (color % word_bits);
    }
    coloring.colors[row] = color;
    coloring.count = std::max(coloring.count, color + 1);
  }
  return coloring;
}

bool any_line(std::int32_t /*line*/) { return true; }

/// A second direction takes a second graph, so it must save at least this many products.
constexpr std::int32_t cost_of_both_directions = 2;

std::int32_t cost_of(const Compression& compression) {
  const bool has_both = compression.columns.count > 0 && compression.rows.count > 0;
  return compression.product_count() + (has_both ? cost_of_both_directions : 0);
}

/// Counts the rows of more than `max_length` entries as dense. It is empty unless it costs less than `limit`.
std::optional<Compression> with_dense_rows(const Pattern& pattern, const Pattern& transposed, std::int64_t max_length,
                                           bool is_symmetric, std::int32_t limit) {
  const Filter is_dense = [&](std::int32_t row) { return std::ssize(pattern.row(row)) > max_length; };
  const Filter is_sparse = std::not_fn(is_dense);
  std::optional<Coloring> rows = color_rows(pattern, is_dense, any_line, limit);
  std::optional<Coloring> columns =
      rows ? color_rows(transposed, is_symmetric ? is_sparse : any_line, is_sparse, limit - rows->count) : std::nullopt;
  if (!columns) return std::nullopt;
  Compression compression{std::move(*columns), std::move(*rows)};
  return cost_of(compression) < limit ? std::optional(std::move(compression)) : std::nullopt;
}

Compression mirrored(Compression compression) {
  return {std::move(compression.rows), std::move(compression.columns), Compression::First::Columns};
}

std::int64_t longest_row(const Pattern& pattern) {
  std::int64_t longest = 0;
  for (std::int32_t row = 0; row < pattern.row_count(); ++row)
    longest = std::max(longest, std::ssize(pattern.row(row)));
  return longest;
}

/// Tries ever longer rows as the longest sparse ones. Each try needs at least as many colours as those rows have
/// entries, and gives up at the best cost so far, so a dense row never takes quadratic time.
Compression cheapest(const Pattern& pattern, bool is_symmetric) {
  const Pattern transposed = pattern.transposed();
  const std::int64_t longest = std::max(longest_row(pattern), longest_row(transposed));
  for (std::int64_t limit = 16;; limit *= 4) {
    std::optional<Compression> best;
    const auto bound = [&] {
      return best ? cost_of(*best) : static_cast<std::int32_t>(std::min<std::int64_t>(limit, no_limit));
    };
    // A single direction comes first, and wins a tie.
    for (std::int64_t length = longest; length > 0 || !best; length = std::min(length / 2, limit)) {
      if (auto found = with_dense_rows(pattern, transposed, length, is_symmetric, bound())) best = std::move(found);
      if (auto found = is_symmetric ? std::nullopt : with_dense_rows(transposed, pattern, length, false, bound()))
        best = mirrored(std::move(*found));
      if (length == 0) break;
    }
    if (best) return std::move(*best);
  }
}

}  // namespace

Pattern Pattern::transposed() const {
  Pattern result{row_count(), std::vector<std::int32_t>(column_count + 1), std::vector<std::int32_t>(columns.size())};
  for (const std::int32_t column : columns) ++result.starts[column + 1];
  std::partial_sum(result.starts.begin(), result.starts.end(), result.starts.begin());
  std::vector<std::int32_t> next = result.starts;
  for (std::int32_t i = 0; i < row_count(); ++i) {
    for (const std::int32_t column : row(i)) result.columns[next[column]++] = i;
  }
  return result;
}

Compression compress(const Pattern& pattern, Direction direction) {
  if (direction == Direction::Cheaper) return cheapest(pattern, false);
  const Pattern transposed = pattern.transposed();
  return direction == Direction::Forward
             ? with_dense_rows(pattern, transposed, no_limit, false, no_limit).value()
             : mirrored(with_dense_rows(transposed, pattern, no_limit, false, no_limit).value());
}

Compression compress_symmetric(const Pattern& pattern) {
  const Compression apart = cheapest(pattern, true);
  Coloring all{apart.product_count(), apart.columns.colors};
  for (std::size_t i = 0; i < all.colors.size(); ++i) {
    if (apart.rows.colors[i] != Coloring::none) all.colors[i] = apart.columns.count + apart.rows.colors[i];
  }
  return {std::move(all), {}, Compression::First::MirrorImage, apart.columns.count};
}

}  // namespace kroton
