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
/// The expression with another value in place of one of its nodes, which must vary along some axis.
Scalar replaced(Scalar expression, Scalar node, Scalar value);
/// A rewriter that replaces the carried value with `value`.
ScalarRewriter carried_replacer(Scalar value);

/// How much an int64 expression grows when the index along an axis grows by 1, if that is the same at every index.
std::optional<Scalar> stride_along(Scalar offset, int axis);
/// Whether the expression is an int64 whose stride along each axis is the same at every point.
bool is_affine(Scalar expression);
/// Whether the node is `select(condition, position, 0)` for a condition on the indices. With such a *bounds guard* in
/// its offset, a load stays in bounds where the condition fails.
bool is_bounds_guard(Scalar node);
/// The offset for the points at which all its bounds guards hold.
Scalar unguarded(Scalar offset);
/// What each step of a running sum adds. It is undefined for the term of any other recurrence.
Scalar summand_of(Scalar term);
/// An offset as a sum of three parts. It is the offset in lane 0, unless it is split along the lanes themselves.
struct OffsetParts {
  /// Stays the same along an axis.
  Scalar fixed;
  Scalar varying;
  Scalar constant;
};
OffsetParts split_along(Scalar offset, int axis);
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
