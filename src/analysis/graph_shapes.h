#pragma once

#include <vector>

#include "analysis/node_order.h"
#include "ops/core/shape_context.h"

namespace kroton {

/// The shapes of a whole graph, worked out node by node. The reference evaluator and the lowering both stand on it, so
/// they agree on what is an error and on which extents values decide.
class GraphShapes : public ShapeContext {
 public:
  explicit GraphShapes(const NodeOrder& order) : order_(order), facts_(order.variable_count()) {}

  const NodeOrder& order() const { return order_; }
  const ExtentList& shape_at(int number) const { return facts_[number].shape; }

 protected:
  /// Makes this the present entry.
  void turn_to(const NodeOrder::Entry& entry) { entry_ = &entry; }
  const NodeOrder::Entry& entry() const { return *entry_; }

  /// Gives an input or a shared variable its shape.
  void set_leaf_shape(ExtentList shape);
  /// Runs the shape rule of any other node; of a loop or a branch, after those of its blocks.
  void infer();

  /// A node in a region may fail without failing the call, which need not enter it. Its results' types are then all
  /// that is known of them.
  void mark_failed();
  /// Whether a failure has left the variable without a shape. One whose type gives every extent keeps its shape.
  bool has_failed(int number) const { return facts_[number].has_failed; }
  /// Whether a variable that the present node cannot do without has failed. A branch can do without either side.
  bool follows_failure() const;

  /// Whether the elements depend on those of an argument or a shared variable.
  bool depends_on_values(int number) const { return facts_[number].depends_on_values; }
  /// The value of an int64 scalar that has been computed.
  virtual Extent integer_value(int number) = 0;

  int depth() const final { return entry_->depth; }

 private:
  struct Facts {
    ExtentList shape;
    bool depends_on_values = false;
    bool has_failed = false;
  };

  void mark_failed(int result);
  ExtentList shape_of(int input) final;
  Extent value_of(int input) final;

  const NodeOrder& order_;
  std::vector<Facts> facts_;
  const NodeOrder::Entry* entry_ = nullptr;
};

}  // namespace kroton
