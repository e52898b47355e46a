#pragma once

// The base class of ops whose result is their first input. Such an op exists to check, mark or print that input.

#include <algorithm>

#include "ops/core/primitive.h"

namespace kroton {

class PassThrough : public Primitive {
 public:
  bool always_pulls_back_to(int input) const override { return input == 0; }
  Linearity linearity(int input) const override { return input == 0 ? Linearity::Term : Linearity::None; }
  std::vector<ExtentList> result_shapes(ShapeContext& context) const override { return {context.shape(0)}; }
  void evaluate(const Evaluation& evaluation) const override {
    std::ranges::copy(evaluation.input(0).bytes(), evaluation.result().bytes().begin());
  }

  std::vector<Array> lower(Lowering& lowering) const override {
    return {lowering.view(lowering.result_shape(),
                          [&](const Scalars& position) { return lowering.read(lowering.input(0), position); })};
  }

  std::vector<Derivative> pull_back(const Pullback& pullback) const override { return {pullback.cotangent()}; }
  std::vector<Derivative> push_forward(const Pushforward& pushforward) const override {
    return {pushforward.tangent()};
  }

  std::vector<Batched> batch(const Batching& batching) const override {
    return {{batching.node.with_inputs({batching.inputs.begin(), batching.inputs.end()})->output(),
             batching.is_batched[0]}};
  }
};

}  // namespace kroton
