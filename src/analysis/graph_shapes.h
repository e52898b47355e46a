#pragma once

// Shape inference over a whole graph, which is the base of both the reference evaluator and lowering.

#include <vector>

#include "analysis/node_order.h"
#include "ops/core/shape_context.h"

namespace kroton {

/// Works out the shapes of a graph, node by node. The reference evaluator and lowering both derive from this class, so
/// they agree on what is an error and on which extents are data-dependent.
class GraphShapes : public ShapeContext {
 public:
  explicit GraphShapes(const NodeOrder& order) : order_(order), facts_(order.variable_count()) {}

  const NodeOrder& order() const { return order_; }
  const ExtentList& shape_at(int number) const { return facts_[number].shape; }

 protected:
  /// Makes this entry the current one, to which the functions below apply.
  void turn_to(const NodeOrder::Entry& entry) { entry_ = &entry; }
  const NodeOrder::Entry& entry() const { return *entry_; }

  /// Gives an input or a shared variable its shape.
  void set_leaf_shape(ExtentList shape);
  /// Runs the shape rule of any other node. For a loop or a branch, the rules of its blocks must have run first.
  void infer();

  /// Records that the current node has failed. A node in a region can fail without failing the call, because the call
  /// need not enter that region. Only the types of the node's results are then known.
  void mark_failed();
  /// Whether a failure has left the variable without a shape. A variable whose type gives every extent keeps its shape.
  bool has_failed(int number) const { return facts_[number].has_failed; }
  /// Whether an input that the current node needs has failed. Always false for a branch, which can do without either
  /// side.
  bool follows_failure() const;

  /// Whether the variable's elements depend on the elements of an argument or a shared variable.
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
