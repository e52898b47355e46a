#pragma once

// Analyses of scalar expressions, and rewriters that rebuild them.

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "codegen/ir/scalar.h"

namespace kroton::codegen {

template <class Value>
using ScalarMap = std::unordered_map<const ScalarNode*, Value>;

/// Every distinct node under `roots`, operands first.
std::vector<Scalar> nodes_of(std::span<const Scalar> roots);
/// Every distinct node under `roots` that accesses a buffer.
std::vector<Scalar> accesses_of(std::span<const Scalar> roots);

/// Roughly how long a node takes, in instructions, without its operands.
int cost_of(Scalar node);

/// Rebuilds expressions from the leaves up. Results are memoised, so each node is rebuilt once in the rewriter's life.
class ScalarRewriter {
 public:
  /// Called on each node once its operands are rebuilt. It returns the node or a replacement.
  using Finish = std::function<Scalar(Scalar)>;
  /// Says whether anything at or under a node may change.
  using Filter = bool (*)(Scalar);

  ScalarRewriter(Finish finish, Filter may_change) : finish_(std::move(finish)), may_change_(may_change) {}

  Scalar operator()(Scalar expression);

 private:
  Finish finish_;
  Filter may_change_;
  ScalarMap<Scalar> results_;
};

/// A rewriter that replaces the index along each axis with `positions[axis]`, if that entry exists and is defined.
ScalarRewriter index_replacer(std::vector<Scalar> positions);
/// A rewriter that replaces some loads.
ScalarRewriter load_replacer(ScalarMap<Scalar> replacements);
/// A rewriter that replaces the carried value with `value`.
ScalarRewriter carried_replacer(Scalar value);

/// How much an int64 expression grows when the index along an axis grows by 1, if that is the same at every index.
std::optional<Scalar> stride_along(Scalar offset, int axis);
/// A *guarded* offset is `select(condition, offset, 0)`, with which a load stays in bounds where the condition fails.
/// Returns the offset inside the guard, or the same offset if it has no guard.
Scalar unguarded(Scalar offset);
/// For each lane, how far the offset lies from that of lane 0, if all those distances are constants.
std::optional<std::vector<std::int64_t>> lane_distances(Scalar offset, int lanes);
/// Whether two products have the same factors, in any order.
bool same_product(Scalar a, Scalar b);
bool same_scalars(std::span<const Scalar> a, std::span<const Scalar> b);
Scalar row_major_offset(ScalarPool& pool, std::span<const Scalar> shape, std::span<const Scalar> position);

/// Evaluates expressions of symbols.
class SymbolValues {
 public:
  /// `value_of` gives a symbol's value by its slot, if it has one.
  explicit SymbolValues(std::function<std::optional<std::int64_t>(int)> value_of) : value_of_(std::move(value_of)) {}

  /// The value, or `std::nullopt` if the expression depends on memory, an index, or a symbol without a value.
  std::optional<std::int64_t> operator()(Scalar expression);

 private:
  Scalar fold(Scalar expression);

  std::function<std::optional<std::int64_t>(int)> value_of_;
  /// A private pool, so that evaluating does not change a pool that other threads may be reading.
  std::unique_ptr<ScalarPool> pool_;
  ScalarMap<Scalar> results_;
};

}  // namespace kroton::codegen
