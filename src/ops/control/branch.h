#pragma once

// The op of `ifelse`. A branch is an ordinary node, except that only one side's operands are computed.

#include "ops/control/control_op.h"

namespace kroton {

/// Inputs: a bool condition, the results if it is true, and the results if it is false.
class Branch final : public Control {
 public:
  explicit Branch(int results, bool guards = false) : result_count(results), is_guard(guards) {}

  /// Side 0 is taken if the condition is true.
  int input_for(int side, int result) const { return 1 + side * result_count + result; }

  std::string_view name() const override { return "ifelse"; }
  Attributes attribute_list() const override { return is_guard ? Attributes{{"guard", true}} : Attributes(); }
  Use use_of(int input) const override { return input == 0 ? Use::Extent : Use::Value; }
  std::vector<DType> result_dtypes(std::span<const Variable> inputs) const override;
  std::vector<ExtentList> result_shapes(ShapeContext& context) const override;
  std::vector<Batched> batch(const Batching& batching) const override;

  int result_count;
  /// Whether the results are read only if the condition is true. The second side is then a placeholder, and the results
  /// have the first side's shapes, as far as those shapes are known outside the branch.
  bool is_guard;

 private:
  /// One extent of a result, given that extent on each of the two sides.
  Extent result_extent(ShapeContext& context, int result, int axis, const Extent& first, const Extent& second) const;
};

/// The first result of a branch that computes `values` only if the condition holds: see `Branch::is_guard`.
Variable guard(const Variable& condition, const Variables& values);

/// Null unless the node is an `ifelse`.
inline const Branch* as_branch(const Apply& node) { return dynamic_cast<const Branch*>(&node.op()); }

}  // namespace kroton
