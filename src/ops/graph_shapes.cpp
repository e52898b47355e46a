#include "ops/graph_shapes.h"

#include <algorithm>
#include <utility>

#include "ops/primitive.h"
#include "ops/shape_ops.h"

namespace kroton {

void GraphShapes::set_leaf_shape(ExtentList shape) { facts_[entry_->first_result] = {std::move(shape), true}; }

void GraphShapes::infer() {
  const Apply& node = *entry_->node;
  if (const Tensor* value = constant_value(node.output())) {
    facts_[entry_->first_result].shape = to_extents(value->shape());
    return;
  }

  const Primitive& op = primitive_of(node);
  bool from_values = op.always_depends_on_values();
  for (int i = 0; i < std::ssize(entry_->inputs); ++i) {
    if (op.use_of(i) != Use::Shape) from_values |= depends_on_values(entry_->inputs[i]);
  }
  if (op.use_of(0) == Use::Shape) {
    ExtentList used = shape_of(0);
    if (const auto axis = measured_axis(node)) used = {used[*axis]};
    from_values = std::ranges::any_of(used, [](const Extent& x) { return x.is_unknown() || x.is_decided_by_values(); });
  }

  int number = entry_->first_result;
  for (ExtentList& shape : apply_rule(op, node.inputs())) {
    // A loop's rule runs within its body, where a name would be bound too late for a loop without steps.
    for (Extent& extent : shape) extent = entry_->blocks.empty() ? settle(extent) : extent;
    facts_[number++] = {std::move(shape), from_values};
  }
}

void GraphShapes::mark_failed() {
  for (int i = 0; i < entry_->node->output_count(); ++i)
    facts_[entry_->first_result + i] = {to_extents(entry_->node->output(i).type().shape), true, true};
}

bool GraphShapes::follows_failure() const {
  return std::ranges::any_of(
      entry_->inputs, [&](int input) { return has_failed(input) && order_.entry_of(input).depth <= entry_->depth; });
}

Extent GraphShapes::value_of(int input) {
  const int number = entry_->inputs[input];
  return integer_value(number).decided_at(depends_on_values(number) ? depth() : 0);
}

}  // namespace kroton
