#include "ops/evaluator.h"

#include <new>

#include "ops/graph_shapes.h"
#include "ops/primitive.h"

namespace kroton {
namespace {

class Run final : public GraphShapes {
 public:
  Run(const NodeOrder& order, const LeafValues& leaves, const ValueObserver& observer)
      : GraphShapes(order), values_(order.variable_count()), readers_(order.variable_count()) {
    for (const NodeOrder::Entry& entry : order.entries()) {
      for (const int input : entry.inputs) ++readers_[input];
    }
    for (const Variable& result : order.results()) ++readers_[order.number_of(result)];

    for (const NodeOrder::Entry& entry : order.entries()) {
      const Site site(entry.node->origin());
      if (entry.inputs.empty()) {
        read_leaf(entry, leaves);
        continue;
      }
      infer(entry);
      if (entry.needs_value) compute(entry, observer);
      for (const int input : entry.inputs) release(input);
    }
  }

  std::vector<Tensor> take_results() {
    std::vector<Tensor> results;
    for (const Variable& result : order().results()) {
      const int number = order().number_of(result);
      Tensor& value = values_[number];
      results.push_back(--readers_[number] == 0 && !value.is_view() ? std::move(value) : value.copy());
    }
    return results;
  }

 private:
  void read_leaf(const NodeOrder::Entry& entry, const LeafValues& leaves) {
    const Variable leaf = entry.node->output();
    const Tensor* value = constant_value(leaf);
    if (value != nullptr) {
      infer(entry);
    } else {
      const LeafValue given = leaves(leaf);
      set_leaf_shape(entry, to_extents(given.shape));
      value = given.value;
    }
    if (value != nullptr) values_[entry.first_result] = value->view();
  }

  void compute(const NodeOrder::Entry& entry, const ValueObserver& observer) {
    const Apply& node = *entry.node;
    const Primitive& op = primitive_of(node);
    std::vector<const Tensor*> inputs;
    for (int i = 0; i < std::ssize(entry.inputs); ++i) {
      inputs.push_back(op.use_of(i) == Use::Shape ? nullptr : &values_[entry.inputs[i]]);
    }
    const auto results = std::span(values_).subspan(entry.first_result, node.output_count());
    for (int i = 0; i < node.output_count(); ++i) {
      results[i].resize(to_shape(shape_at(entry.first_result + i)), node.output(i).dtype());
    }
    try {
      op.evaluate({*this, inputs, results});
    } catch (const std::bad_alloc&) {
      reject<MemoryError>("there is not enough memory to compute {}", node.output());
    }
    if (!observer) return;
    for (Tensor& result : results) observer(node, result);
  }

  void release(int number) {
    if (--readers_[number] == 0) values_[number] = Tensor();
  }

  Extent integer_value(const Variable& variable, bool /*decided_by_values*/) override {
    return values_[order().number_of(variable)].item<std::int64_t>();
  }

  std::vector<Tensor> values_;
  std::vector<int> readers_;
};

}  // namespace

std::vector<Tensor> evaluate(const NodeOrder& order, const LeafValues& leaves, const ValueObserver& observer) {
  return Run(order, leaves, observer).take_results();
}

}  // namespace kroton
