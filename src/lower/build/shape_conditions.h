#pragma once

// An export has one variant, so it cannot tell while it is lowered whether the shapes in a block will fit. These are
// the conditions under which they do. Where one fails, the other modes mark the variable as failed (see `GraphShapes`).

#include <span>
#include <unordered_map>
#include <vector>

#include "analysis/node_order.h"
#include "ops/core/shape_context.h"

namespace kroton {

class ShapeConditions {
 public:
  struct Condition {
    codegen::Scalar as_exported;
    /// It also holds where a 1 would stretch in the other modes, and does not in the export.
    codegen::Scalar with_any_broadcasting;
  };

  ShapeConditions(const NodeOrder& order, ShapeContext& shapes, codegen::ScalarPool& pool)
      : order_(order), shapes_(shapes), pool_(pool) {}

  /// Gives each of a node's results its inputs' conditions, and those that its own shape rule has required.
  void add(const NodeOrder::Entry& entry, std::vector<Condition> required);
  /// All of a variable's, as one.
  Condition of(int number);

 private:
  using List = std::vector<Condition>;

  std::span<const Condition> list_of(int number) const;
  List for_either(int first, int second);

  const NodeOrder& order_;
  ShapeContext& shapes_;
  codegen::ScalarPool& pool_;
  /// By the numbers of the variables that have any.
  std::unordered_map<int, List> lists_;
};

}  // namespace kroton
