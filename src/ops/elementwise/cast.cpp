// The op of `cast`, which converts a tensor to another dtype.

#include <kroton/elementwise.h>

#include "codegen/math/math.h"
#include "graph/diagnostics.h"
#include "graph/leaves.h"
#include "ops/core/loaders.h"
#include "ops/core/primitive.h"
#include "tensor/convert.h"

namespace kroton {
namespace {

class Cast final : public Primitive {
 public:
  explicit Cast(DType dtype) : dtype_(dtype) {}

  std::string_view name() const override { return "cast"; }
  Attributes attribute_list() const override {
    const std::string dtype(name_of(dtype_));
    return {{"dtype", dtype, dtype}};
  }
  Linearity linearity(int /*input*/) const override { return is_float(dtype_) ? Linearity::Term : Linearity::None; }
  std::vector<DType> result_dtypes(std::span<const Variable> /*inputs*/) const override { return {dtype_}; }
  std::vector<ExtentList> result_shapes(ShapeContext& context) const override { return {context.shape(0)}; }

  void evaluate(const Evaluation& evaluation) const override {
    convert_elements(evaluation.input(0), evaluation.result());
  }

  std::vector<Array> lower(Lowering& lowering) const override {
    return {lowering.define(lowering.result_shape(), [&](const Scalars& position) {
      return codegen::math::convert(lowering.read(lowering.input(0), position), dtype_);
    })};
  }

  std::vector<Derivative> pull_back(const Pullback& pullback) const override {
    return {converted(pullback.cotangent(), pullback.input(0).dtype())};
  }

  std::vector<Derivative> push_forward(const Pushforward& pushforward) const override {
    return {converted(pushforward.tangent(), dtype_)};
  }

  std::vector<Batched> batch(const Batching& batching) const override { return {{cast(batching.inputs[0], dtype_)}}; }

 private:
  static Derivative converted(const Derivative& derivative, DType dtype) {
    const Variable value = cast(derivative.value, dtype);
    // A tiny negative number must not round to -0, which would mean absent.
    const bool may_underflow = derivative.is_masked() && size_of(dtype) < size_of(derivative.value.dtype());
    return may_underflow ? only_where(!is_absent(derivative.value), {value}, derivative.masking)
                         : derivative.with_value(value);
  }

  DType dtype_;
};

}  // namespace

Variable cast(const Operand& x, DType dtype) {
  const Site site(x, "cast");
  checked_dtype(dtype);
  if (is_literal(x)) return converted_literal(constant_value(x)->astype(dtype));
  return x.dtype() == dtype ? Variable(x) : apply<Cast>({x}, dtype);
}

Loaders cast_loaders() {
  return {{"cast", [](const SavedNode& node) { return cast(node.only_input(), parse_dtype(node.text("dtype"))); }}};
}

}  // namespace kroton
