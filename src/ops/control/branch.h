#pragma once

#include "ops/control/control_op.h"

namespace kroton {

/// Inputs: a bool, the results if it holds, and the results if it does not.
class Branch final : public Control {
 public:
  explicit Branch(int results, bool guards = false) : result_count(results), is_guard(guards) {}

  /// Side 0 is for a condition that holds.
  int input_for(int side, int result) const { return 1 + side * result_count + result; }

  std::string_view name() const override { return "ifelse"; }
  std::string attributes() const override { return is_guard ? "guard" : ""; }
  Fields fields() const override { return is_guard ? Fields{{"guard", true}} : Fields(); }
  Use use_of(int input) const override { return input == 0 ? Use::Extent : Use::Value; }
  std::vector<DType> result_dtypes(std::span<const Variable> inputs) const override;
  std::vector<ExtentList> result_shapes(ShapeContext& context) const override;
  std::vector<Batched> batch(const Batching& batching) const override;

  int result_count;
  /// Whether the results are read only if the condition holds. They then have the first side's shapes, as far as those
  /// are known outside it, and the second side is a placeholder.
  bool is_guard;

 private:
  /// One extent of a result, from that extent on the two sides.
  Extent result_extent(ShapeContext& context, int result, int axis, const Extent& first, const Extent& second) const;
};

/// The first result of a branch that computes `values` only if the condition holds: see `Branch::is_guard`.
Variable guard(const Variable& condition, const Variables& values);

/// Null unless the node is an `ifelse`.
inline const Branch* as_branch(const Apply& node) { return dynamic_cast<const Branch*>(&node.op()); }

}  // namespace kroton
