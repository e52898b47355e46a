#pragma once

// Tensors whose elements are sets of positions. The sparsity analysis computes with them in place of numbers.

#include <kroton/errors.h>
#include <kroton/shape.h>

#include <memory>
#include <vector>

#include "ops/core/reference_helpers.h"

namespace kroton {

/// Ascending positions. Null is the empty set. Sets never change, so equal sets are often one object.
using IndexSet = std::shared_ptr<const std::vector<std::int32_t>>;

/// Patterns, and the sets that lead to them, are refused beyond this size.
inline constexpr std::int64_t max_pattern_entries = 1 << 28;
struct PatternTooLarge : ValueError {
  using ValueError::ValueError;
};
/// Throws that error if there are more.
void check_entry_count(std::int64_t entries);

/// The shape need only broadcast to that of the variable. So with no axis, one set stands for every element.
class IndexSets {
 public:
  /// Every set is empty.
  IndexSets() = default;
  IndexSets(const Shape& shape, std::vector<IndexSet> sets) : shape_(shape), sets_(std::move(sets)) {}
  /// Each element has a set of its own, with one position, from `first` on.
  static IndexSets counting(const Shape& shape, std::int64_t first);

  const Shape& shape() const { return shape_; }
  const std::vector<IndexSet>& sets() const { return sets_; }
  bool is_empty() const;
  /// The sum of the sets' sizes, as if they were broadcast to this many elements.
  std::int64_t entry_count(std::int64_t elements) const;

  IndexSets broadcast_to(const Shape& shape) const;
  /// Element `i` of the result is element `offsets[i]`.
  IndexSets gathered(const Offsets& offsets, const Shape& shape) const;
  /// Each element of the result is the union of the elements whose `targets` name it.
  IndexSets scattered(const Offsets& targets, const Shape& shape) const;
  /// Unites the elements that each element of a tensor of this shape would broadcast to.
  IndexSets merged_to(const Shape& shape) const;
  /// Unites them along some axes, which get an extent of 1.
  IndexSets merged_along(const std::vector<int>& axes) const;
  IndexSets merged() const { return merged_to({}); }

 private:
  Shape shape_{};
  std::vector<IndexSet> sets_{nullptr};
};

IndexSet united(const IndexSet& a, const IndexSet& b);
/// Element by element, with broadcasting.
IndexSets operator|(const IndexSets& a, const IndexSets& b);

}  // namespace kroton
