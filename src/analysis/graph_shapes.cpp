#include "analysis/graph_shapes.h"

#include <algorithm>
#include <utility>

#include "ops/control/branch.h"
#include "ops/core/primitive.h"
#include "ops/shape/shape_ops.h"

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
    from_values = std::ranges::any_of(used, [](const Extent& x) { return x.is_unknown() || x.is_data_dependent(); });
  }

  int number = entry_->first_result;
  for (ExtentList& shape : apply_rule(op, node.inputs())) {
    // `settle` may give an extent a short name. A loop's rule runs inside its body, where that name would never be
    // bound if the loop has no step.
    if (entry_->blocks.empty()) {
      for (Extent& extent : shape) extent = settle(extent);
    }
    facts_[number++] = {std::move(shape), from_values};
  }
  const Branch* const branch = depth() > 1 ? as_branch(node) : nullptr;
  for (int i = 0; branch != nullptr && i < branch->result_count; ++i) {
    if (has_failed(entry_->inputs[branch->input_for(0, i)]) && has_failed(entry_->inputs[branch->input_for(1, i)]))
      mark_failed(i);
  }
}

/// No call can succeed through a side that has failed, so the other side alone decides a branch's shape.
ExtentList GraphShapes::shape_of(int input) {
  const Branch* const branch = has_failed(entry_->inputs[input]) ? as_branch(*entry_->node) : nullptr;
  if (branch != nullptr) {
    const bool is_on_first_side = input < branch->input_for(1, 0);
    input += is_on_first_side ? branch->result_count : -branch->result_count;
  }
  return shape_at(entry_->inputs[input]);
}

void GraphShapes::mark_failed() {
  for (int i = 0; i < entry_->node->output_count(); ++i) mark_failed(i);
}

void GraphShapes::mark_failed(int result) {
  const ExtentList shape = to_extents(entry_->node->output(result).type().shape);
  facts_[entry_->first_result + result] = {shape, true, std::ranges::any_of(shape, &Extent::is_unknown)};
}

bool GraphShapes::follows_failure() const {
  const auto is_missing = [&](int input) { return has_failed(input) && order_.entry_of(input).depth <= depth(); };
  return std::ranges::any_of(entry_->inputs, is_missing) && as_branch(*entry_->node) == nullptr;
}

Extent GraphShapes::value_of(int input) {
  const int number = entry_->inputs[input];
  return integer_value(number).decided_at(depends_on_values(number) ? depth() : 0);
}

}  // namespace kroton
