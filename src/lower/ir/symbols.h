#pragma once

#include <span>
#include <unordered_set>
#include <vector>

#include "codegen/ir/analysis.h"
#include "codegen/ir/program.h"
#include "lower/lower.h"

namespace kroton {

using codegen::Scalar;

/// A variant's run-time integers. An *early* one follows from the leaves' extents and is known before any kernel runs;
/// a *late* one depends on values.
class Symbols {
 public:
  Symbols(codegen::Program& program, std::span<const LeafExtent> extents);

  /// A new symbol, which the shapes entry sets to an early int64 expression.
  int derive(Scalar value);
  /// A new symbol, which a step must bind.
  int add_data_dependent(std::optional<std::int64_t> estimate = {});
  /// Makes an early condition one of those under which the variant serves.
  void guard(Scalar condition);

  bool is_data_dependent(Scalar expression);
  /// The value in the call at hand; nothing if it is late, or if there is no call.
  std::optional<std::int64_t> hint(Scalar expression) { return hints_(expression); }
  /// See `codegen::Estimator`.
  std::int64_t estimate(Scalar expression) { return std::max<std::int64_t>(estimates_(expression).value_or(1), 1); }
  /// The hint; or, with no call at hand, the value if the extents are large. Nothing if it is late.
  std::optional<std::int64_t> likely(Scalar expression);

 private:
  struct Entry {
    std::optional<std::int64_t> hint;
    std::int64_t estimate;
    bool is_data_dependent;
  };
  int add(const Entry& entry);

  codegen::Program& program_;
  std::vector<Entry> entries_;
  codegen::SymbolValues hints_;
  codegen::SymbolValues estimates_;
  codegen::ScalarMap<bool> data_dependence_;
  std::unordered_set<const codegen::ScalarNode*> guarded_;
};

}  // namespace kroton
