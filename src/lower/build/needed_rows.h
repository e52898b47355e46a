#pragma once

// Finds the rows of each loop's stacks that the graph reads. If only a few constant rows are read, the loop stores just
// a window of rows in place of one row for each step.

#include <cstdint>
#include <optional>
#include <unordered_map>

#include "analysis/node_order.h"
#include "codegen/ir/scalar.h"

namespace kroton {

/// The rows of a loop's stack that are read: `length` rows from row `first` on, and the `last` rows at the end.
struct RowWindow {
  std::int64_t first = 0;
  std::int64_t length = 0;
  /// These slots form a ring, through which all the other rows pass. So there is always at least one such slot.
  std::int64_t last = 1;

  std::int64_t size() const { return length + last; }
  /// The slot that holds a row, given that the stack has at most `count` rows.
  codegen::Scalar slot_of(codegen::Scalar row, codegen::Scalar count) const;
};

class NeededRows {
 public:
  explicit NeededRows(const NodeOrder& order);

  /// The window of the stack with this variable number. Returns nothing if any row may be read.
  std::optional<RowWindow> of(int number) const;

 private:
  std::unordered_map<int, std::optional<RowWindow>> windows_;
};

}  // namespace kroton
