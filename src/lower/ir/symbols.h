#pragma once

// A variant's run-time integers. A symbol is *shape-derived* if it follows from the extents of the leaves, so that it
// is known before any kernel runs. It is *data-dependent* if the program sets it while it runs.

#include <span>
#include <unordered_set>
#include <vector>

#include "codegen/ir/analysis.h"
#include "codegen/ir/program.h"
#include "lower/ir/lowering_options.h"

namespace kroton {

using codegen::Scalar;

class Symbols {
 public:
  Symbols(codegen::Program& program, std::span<const LeafExtent> extents);

  /// A new symbol, which the shapes entry sets to a shape-derived int64 expression.
  int derive(Scalar value, std::optional<std::int64_t> estimate = {});
  /// The expression itself if it is a constant or a symbol, and otherwise a new symbol for it.
  Scalar named(Scalar value, std::optional<std::int64_t> estimate = {});
  /// A new symbol, which a step must bind.
  int add_data_dependent();
  /// A new symbol that counts the parts or the blocks of a tiling region.
  int add_tile_counter();
  /// Makes a shape-derived condition one of those under which the variant serves a call.
  void guard(Scalar condition);

  bool is_data_dependent(Scalar expression);
  bool is_tile_counter(int symbol) const { return entries_[symbol].is_tile_counter; }
  /// A size as it is in the first block of each tiling region. No later block is larger.
  Scalar in_first_tile(Scalar size) { return has_tile_counters_ ? zero_tile_counters_(size) : size; }
  /// The value in the call at hand; nothing if it is data-dependent, or if there is no call.
  std::optional<std::int64_t> hint(Scalar expression) { return hints_(expression); }
  /// See `codegen::Estimator`.
  std::int64_t estimate(Scalar expression) { return std::max<std::int64_t>(estimates_(expression).value_or(1), 1); }
  /// The hint; or, with no call at hand, the estimate. Nothing if it is data-dependent.
  std::optional<std::int64_t> likely(Scalar expression);
  /// The value if every free extent turns out large, in a later call that the variant must serve too.
  std::int64_t if_large(Scalar expression) { return std::max<std::int64_t>(large_values_(expression).value_or(1), 1); }

 private:
  struct Entry {
    std::optional<std::int64_t> hint;
    std::int64_t estimate;
    std::int64_t if_large;
    bool is_data_dependent = false;
    bool is_tile_counter = false;
  };
  int add(const Entry& entry);

  codegen::Program& program_;
  std::vector<Entry> entries_;
  codegen::SymbolValues hints_;
  codegen::SymbolValues estimates_;
  codegen::SymbolValues large_values_;
  codegen::ScalarRewriter zero_tile_counters_;
  bool has_tile_counters_ = false;
  codegen::ScalarMap<bool> data_dependence_;
  std::unordered_set<const codegen::ScalarNode*> guarded_;
};

}  // namespace kroton
