#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>

#include "analysis/node_order.h"
#include "codegen/ir/scalar.h"

namespace kroton {

/// The rows of a loop's stack that anyone reads: a run counted from the start, and the last few.
struct RowWindow {
  std::int64_t first = 0;
  std::int64_t length = 0;
  /// Every other row takes its turn in these, so there is at least one.
  std::int64_t last = 1;

  std::int64_t size() const { return length + last; }
  /// Where a row is kept, if there are at most `count` of them.
  codegen::Scalar slot_of(codegen::Scalar row, codegen::Scalar count) const;
};

class NeededRows {
 public:
  explicit NeededRows(const NodeOrder& order);

  /// Nothing if any row may be read.
  std::optional<RowWindow> of(int number) const;

 private:
  std::unordered_map<int, std::optional<RowWindow>> windows_;
};

}  // namespace kroton
