#pragma once

#include "ops/node_order.h"
#include "ops/shape_context.h"

namespace kroton {

/// The shapes of a whole graph, worked out node by node. The reference evaluator and the lowering both stand on it, so
/// they agree on what is an error and on which extents values decide.
class GraphShapes : public ShapeContext {
 public:
  explicit GraphShapes(const NodeOrder& order) : order_(order), facts_(order.variable_count()) {}

  const NodeOrder& order() const { return order_; }
  const ExtentList& shape_at(int number) const { return facts_[number].shape; }

 protected:
  /// Gives an input or a shared variable its shape.
  void set_leaf_shape(const NodeOrder::Entry& leaf, ExtentList shape);
  /// Runs the shape rule of any other node.
  void infer(const NodeOrder::Entry& entry);

  /// The value of an int64 scalar that has been computed, and whether a tensor's elements had a say in it.
  virtual Extent integer_value(const Variable& variable, bool decided_by_values) = 0;

  ExtentList shape_of(const Variable& variable) final { return shape_at(order_.number_of(variable)); }

 private:
  struct Facts {
    ExtentList shape;
    /// Whether the elements depend on those of an argument or a shared variable.
    bool depends_on_values = false;
  };

  Extent value_of(const Variable& variable) final;

  const NodeOrder& order_;
  std::vector<Facts> facts_;
};

}  // namespace kroton
