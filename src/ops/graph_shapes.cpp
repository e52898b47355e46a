#include "ops/graph_shapes.h"

#include <algorithm>

#include "ops/primitive.h"
#include "ops/shape_ops.h"

namespace kroton {

void GraphShapes::set_leaf_shape(const NodeOrder::Entry& leaf, ExtentList shape) {
  facts_[leaf.first_result] = {std::move(shape), true};
}

void GraphShapes::infer(const NodeOrder::Entry& entry) {
  const Apply& node = *entry.node;
  if (const Tensor* value = constant_value(node.output())) {
    facts_[entry.first_result].shape = to_extents(value->shape());
    return;
  }
  const Primitive& op = primitive_of(node);
  bool depends_on_values = op.always_depends_on_values();
  for (int i = 0; i < std::ssize(entry.inputs); ++i) {
    if (op.use_of(i) != Use::Shape) depends_on_values |= facts_[entry.inputs[i]].depends_on_values;
  }
  if (op.use_of(0) == Use::Shape) {
    ExtentList used = shape_at(entry.inputs[0]);
    if (const auto axis = measured_axis(node)) used = {used[*axis]};
    depends_on_values = std::ranges::any_of(used, &Extent::is_decided_by_values);
  }

  int number = entry.first_result;
  for (ExtentList& shape : apply_rule(op, node.inputs())) {
    for (Extent& extent : shape) extent = settle(extent);
    facts_[number++] = {std::move(shape), depends_on_values};
  }
}

Extent GraphShapes::value_of(const Variable& variable) {
  const bool decided = facts_[order_.number_of(variable)].depends_on_values;
  return integer_value(variable, decided).decided_by_values(decided);
}

}  // namespace kroton
