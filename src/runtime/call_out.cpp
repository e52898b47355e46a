#include "runtime/call_out.h"

#include <algorithm>

#include "compile/reference_call.h"
#include "ops/core/primitive.h"

namespace kroton {
namespace {

/// A shape context that reads the shapes and values of existing tensors.
class KnownShapes final : public ShapeContext {
 public:
  KnownShapes(const Apply& node, std::span<const Tensor> values) : values_(values) {
    apply_rule(primitive_of(node), evaluated_inputs(node));
  }

 private:
  ExtentList shape_of(int input) override { return to_extents(values_[input].shape()); }
  Extent value_of(int input) override { return values_[input].item<std::int64_t>(); }

  std::span<const Tensor> values_;
};

}  // namespace

void evaluate_on_frame(const Apply& node, const codegen::FrameWord* frame) {
  // For each input and then each result, the frame holds an address followed by the extents.
  const auto next_view = [&](const Variable& variable) {
    void* const address = (frame++)->address;
    Shape shape;
    while (shape.ndim() < variable.ndim()) shape.push_back((frame++)->integer);
    return visit_dtype(variable.dtype(), [&]<class T>(T) { return Tensor::view(static_cast<T*>(address), shape); });
  };
  std::vector<Tensor> inputs;
  std::vector<Tensor> results;
  for (const Variable& input : evaluated_inputs(node)) inputs.push_back(next_view(input));
  for (int i = 0; i < node.output_count(); ++i) results.push_back(next_view(node.output(i)));
  const std::vector<const Tensor*> pointers = pointers_to(inputs);

  const Site site(node.origin());
  KnownShapes shapes(node, inputs);
  try {
    primitive_of(node).evaluate({shapes, pointers, results});
  } catch (const std::bad_alloc&) {
    reject_out_of_memory(node);
  } catch (const MemoryError& error) {
    reject<MemoryError>("{}", error.what());
  }
}

}  // namespace kroton
