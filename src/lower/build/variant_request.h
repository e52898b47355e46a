#pragma once

// What a variant is to be made from, and for.

#include <optional>
#include <vector>

#include "analysis/node_order.h"
#include "lower/ir/lowering_options.h"

namespace kroton {

struct VariantRequest {
  const NodeOrder& order;
  /// The inputs and shared variables. They are the first entries of the table, and their extents the first symbols.
  const std::vector<Variable>& leaves;
  std::vector<LeafExtent> extents;
  /// For each of the order's results, the leaf that it is the next value of, if any.
  const std::vector<std::optional<int>>& updated_leaves;
  LoweringOptions options;
  /// No other variant can be compiled, as in an export, so this one must refuse as few calls as it can.
  bool is_the_only_one = false;
  /// Shared variables in the user's memory. They can change unseen, so nothing is cached for them.
  std::vector<int> borrowed_leaves{};
};

}  // namespace kroton
