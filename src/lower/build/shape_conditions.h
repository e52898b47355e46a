#pragma once

// An export has only one variant, so lowering cannot tell whether the shapes in a block will fit in a given call. This
// file tracks the conditions under which they do fit. Where such a condition fails, the other modes mark the variable
// as failed (see `GraphShapes`).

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
    /// Like `as_exported`, but also true where the other modes would broadcast an extent of 1 and the export does not.
    codegen::Scalar with_any_broadcasting;
  };

  ShapeConditions(const NodeOrder& order, ShapeContext& shapes, codegen::ScalarPool& pool)
      : order_(order), shapes_(shapes), pool_(pool) {}

  /// Gives each of a node's results the conditions of the node's inputs, and the conditions that the node's own shape
  /// rule has required.
  void add(const NodeOrder::Entry& entry, std::vector<Condition> required);
  /// The conjunction of all of a variable's conditions.
  Condition of(int number);

 private:
  using List = std::vector<Condition>;

  std::span<const Condition> list_of(int number) const;
  List for_either(int first, int second);

  const NodeOrder& order_;
  ShapeContext& shapes_;
  codegen::ScalarPool& pool_;
  /// Keyed by variable number. A variable without conditions has no entry.
  std::unordered_map<int, List> lists_;
};

}  // namespace kroton
