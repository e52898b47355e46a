#pragma once

#include "ops/control.h"

namespace kroton {

/// Inputs: a bool, the results if it holds, and the results if it does not.
class Branch final : public Control {
 public:
  explicit Branch(int results) : result_count(results) {}

  /// Side 0 is for a condition that holds.
  int input_for(int side, int result) const { return 1 + side * result_count + result; }

  std::string_view name() const override { return "ifelse"; }
  Use use_of(int input) const override { return input == 0 ? Use::Extent : Use::Value; }
  std::vector<DType> result_dtypes(std::span<const Variable> inputs) const override;
  std::vector<ExtentList> result_shapes(ShapeContext& context) const override;
  std::vector<Batched> batch(const Batching& batching) const override;

  int result_count;
};

/// Null unless the node is an `ifelse`.
inline const Branch* as_branch(const Apply& node) { return dynamic_cast<const Branch*>(&node.op()); }

}  // namespace kroton
