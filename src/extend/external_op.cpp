// A user's op that a C++ callback computes. A variant calls out to the callback.

#include <kroton/elementwise.h>
#include <kroton/extend.h>
#include <kroton/shaping.h>

#include <algorithm>
#include <cstring>

#include "autodiff/differentiation.h"
#include "autodiff/rules/user_rules.h"
#include "extend/op_name.h"
#include "graph/shared/lock_set.h"
#include "ops/control/loop.h"
#include "ops/core/primitive.h"
#include "ops/core/unique_op.h"
#include "ops/effects/side_effects.h"

namespace kroton {
namespace {

using Definition = std::shared_ptr<const ExternalOpDefinition>;

/// Inputs: the user's inputs, then the extents of each result. A scalar result has one such input too. Its value is 1,
/// and it keeps the result's shape checks alive.
class Callback final : public Primitive, public UniqueOp, public UserRules {
 public:
  Callback(Definition definition, int input_count, std::vector<Type> results)
      : definition_(std::move(definition)), input_count_(input_count), results_(std::move(results)) {}

  static Variables apply(const Definition& definition, const Variables& inputs) {
    std::vector<Variable> all = inputs;
    std::vector<Type> types;
    for (const Variable& like : definition->results_like(inputs)) {
      types.push_back(like.type());
      for (const Variable& extent : like.ndim() == 0 ? Extents(size(like)) : shape(like)) all.push_back(extent);
    }
    if (types.empty()) reject<ValueError>("results_like gives no result");
    const auto count = static_cast<int>(inputs.size());
    return kroton::apply<Callback>(std::move(all), definition, count, std::move(types)).node().outputs();
  }

  const void* identity() const override { return definition_.get(); }
  std::string_view name() const override { return definition_->name; }
  Attributes attribute_list() const override { return {{external_field, input_count_, not_shown}}; }
  std::string format(std::span<const std::string> inputs) const override {
    return Op::format(inputs.first(input_count_));
  }
  Use use_of(int input) const override { return input < input_count_ ? Use::Value : Use::Extent; }
  /// Only calls run the user's code; the compiler never does.
  bool always_depends_on_values() const override { return true; }
  bool always_pulls_back_to(int /*input*/) const override { return false; }
  bool pushes_forward_from(int input) const override { return input < input_count_; }

  std::vector<DType> result_dtypes(std::span<const Variable> /*inputs*/) const override {
    std::vector<DType> dtypes;
    for (const Type& type : results_) dtypes.push_back(type.dtype);
    return dtypes;
  }

  std::vector<ExtentList> result_shapes(ShapeContext& context) const override {
    std::vector<ExtentList> shapes;
    int next = input_count_;
    for (const Type& type : results_) {
      ExtentList& shape = shapes.emplace_back();
      for (int axis = 0; axis < type.ndim(); ++axis) shape.push_back(context.value(next + axis));
      next += std::max(type.ndim(), 1);
    }
    return shapes;
  }

  void evaluate(const Evaluation& evaluation) const override {
    std::vector<Tensor> inputs;
    for (const Tensor* input : evaluation.inputs.first(input_count_)) inputs.push_back(input->view());
    std::vector<Tensor> given;
    for (Tensor& result : evaluation.results) {
      std::ranges::fill(result.bytes(), std::byte{0});
      given.push_back(result.view());
    }
    try {
      const LockSet::Pause pause;
      definition_->compute(inputs, given);
    } catch (...) {
      throw CallbackFailure();
    }
    for (std::size_t i = 0; i < given.size(); ++i) accept(given[i], i, evaluation.results[i]);
  }

  std::vector<Array> lower(Lowering& lowering) const override { return lowering.call_out(); }

  std::vector<Derivative> pull_back(const Pullback& pullback) const override { return pull_back_by_rule(pullback); }
  std::vector<Derivative> push_forward(const Pushforward& pushforward) const override {
    for (int i = 0; i < input_count_; ++i) {
      if (pushforward.tangents[i].defined()) require_derivative_in(i, pushforward.input(i));
    }
    if (!has_forward_rule() && !has_gradient_rule())
      reject<GradientError>("{} was defined without a gradient or a forward rule", name());
    return push_forward_by_rule(pushforward);
  }

  bool has_gradient_rule() const override { return static_cast<bool>(definition_->gradient); }
  bool has_forward_rule() const override { return static_cast<bool>(definition_->forward); }

  Variables gradients(const Variables& inputs, const Variables& results, const Variables& cotangents,
                      const std::vector<bool>& wanted) const override {
    if (!has_gradient_rule()) reject<GradientError>("{} was defined without a gradient", name());
    for (int i = 0; i < input_count_; ++i) {
      if (wanted[i]) require_derivative_in(i, inputs[i]);
    }
    Variables gradients = definition_->gradient(std::span(inputs).first(input_count_), results, cotangents);
    if (std::ssize(gradients) != input_count_)
      reject<GradientError>("{} gives {} gradients for {} inputs", name(), gradients.size(), input_count_);
    for (int i = 0; i < input_count_; ++i) {
      if (wanted[i] && gradients[i].defined())
        gradients[i] = conform_derivative(gradients[i], inputs[i], "the gradient for");
    }
    return gradients;
  }

  Variables tangents(const Variables& inputs, const Variables& results, const Variables& given,
                     const std::vector<bool>& /*varies*/) const override {
    Variables tangents =
        definition_->forward(std::span(inputs).first(input_count_), results, std::span(given).first(input_count_));
    if (tangents.size() != results.size())
      reject<GradientError>("{} gives {} tangents for {} results", name(), tangents.size(), results.size());
    for (std::size_t i = 0; i < results.size(); ++i) {
      const bool counts = tangents[i].defined() && is_float(results[i].dtype());
      tangents[i] = counts ? conform_derivative(tangents[i], results[i], "the tangent for") : Variable();
    }
    return tangents;
  }

  std::vector<Batched> batch(const Batching& batching) const override {
    if (!definition_->batch) return one_by_one(batching);
    Variables inputs;
    for (int i = 0; i < input_count_; ++i) inputs.push_back(batching.spread(i));
    const Variables batches = definition_->batch(inputs);
    if (batches.size() != results_.size())
      reject<TypeError>("the batch rule of {} gives {} results, not {}", name(), batches.size(), results_.size());
    std::vector<Batched> checked;
    auto extent = batching.inputs.begin() + input_count_;
    for (int i = 0; i < std::ssize(batches); ++i) {
      const Type& type = results_[i];
      if (batches[i].dtype() != type.dtype || batches[i].ndim() != type.ndim() + 1)
        reject<TypeError>("the batch rule gives {}, which is no batch of {}", batches[i], batching.node.output(i));
      Extents extents{batching.count};
      extents.insert(extents.end(), extent, extent + type.ndim());
      extent += std::max(type.ndim(), 1);
      checked.push_back({specify_shape(batches[i], extents)});
    }
    return checked;
  }

 private:
  void require_derivative_in(int number, const Variable& input) const {
    if (std::ranges::count(definition_->undefined_gradients, number) != 0)
      reject<GradientError>("{} has no gradient in its input {}, {}", name(), number, input);
  }

  static std::vector<Batched> one_by_one(const Batching& batching) {
    LoopParts parts{new_step(batching.count)};
    std::vector<Variable> inputs;
    for (int i = 0; i < std::ssize(batching.inputs); ++i)
      inputs.push_back(batching.is_batched[i] ? row_at(batching.inputs[i], parts.step) : batching.inputs[i]);
    parts.collected = batching.node.with_inputs(std::move(inputs))->outputs();
    std::vector<Batched> results;
    for (const Variable& stack : make_loop(parts)->outputs()) results.push_back({stack});
    return results;
  }

  /// Checks and copies a result. The callback may have replaced the tensor that it was given with another tensor.
  static void accept(const Tensor& given, std::size_t number, Tensor& result) {
    if (given.dtype() != result.dtype())
      reject<TypeError>("compute gives {} as result {}, but results_like says {}", given.dtype(), number,
                        result.dtype());
    if (given.shape() != result.shape()) {
      reject<ShapeError>("compute gives the shape {} to result {}, but results_like says {}", given.shape(), number,
                         result.shape());
    }
    if (given.bytes().data() != result.bytes().data())
      std::memmove(result.bytes().data(), given.bytes().data(), given.bytes().size());
  }

  Definition definition_;
  int input_count_;
  std::vector<Type> results_;
};

}  // namespace

ExternalOp::ExternalOp(ExternalOpDefinition definition, Location where) {
  const Site site(where, "ExternalOp");
  const std::string_view name = lasting_op_name(definition.name);
  if (!definition.results_like || !definition.compute) reject<ValueError>("{} needs results_like and compute", name);
  for (const int input : definition.undefined_gradients) {
    if (input < 0) reject<ValueError>("{} lists the negative input {} in undefined_gradients", name, input);
  }
  definition_ = std::make_shared<const ExternalOpDefinition>(std::move(definition));
}

std::vector<Variable> ExternalOp::call(const Variables& inputs, Location where) const {
  const Site site(where, lasting_op_name(definition_->name));
  return Callback::apply(definition_, inputs);
}

}  // namespace kroton
