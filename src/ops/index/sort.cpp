// Sorting: the primitives `sort` and `argsort`, and `top_k`, which is composed from them.

#include <kroton/elementwise.h>
#include <kroton/indexing.h>
#include <kroton/reductions.h>

#include <algorithm>
#include <cmath>

#include "ops/core/axes.h"
#include "ops/core/loaders.h"
#include "ops/core/primitive.h"
#include "ops/core/reference_helpers.h"
#include "ops/index/subtensor.h"
#include "ops/shape/shape_ops.h"

namespace kroton {
namespace {

/// What `sort` and `argsort` have in common.
class Sorting : public Primitive {
 public:
  explicit Sorting(int axis) : axis_(axis) {}

  Attributes attribute_list() const final { return {{"axis", axis_}}; }
  std::vector<ExtentList> result_shapes(ShapeContext& context) const final { return {context.shape(0)}; }

 protected:
  /// For each element of the sorted tensor, its offset in `x`.
  Offsets sorted_offsets(const Tensor& x) const {
    const std::int64_t stride = strides_of(x.shape())[axis_];
    Offsets result(x.size());
    with_wide_type(x.dtype(), [&]<class Wide>(Wide) {
      const std::vector<Wide> values = x.to_vector<Wide>();
      for (const std::int64_t start : line_starts(x.shape(), axis_)) {
        Offsets line;
        for (std::int64_t i = 0; i < x.shape()[axis_]; ++i) line.push_back(start + i * stride);
        std::ranges::stable_sort(line, [&](std::int64_t i, std::int64_t j) {
          return values[i] < values[j] || (std::isnan(values[j]) && !std::isnan(values[i]));
        });
        for (std::int64_t i = 0; i < std::ssize(line); ++i) result[start + i * stride] = line[i];
      }
    });
    return result;
  }

  static Lowering::Body elements_in(Lowering& lowering) {
    return [&](const Scalars& position) { return lowering.read(lowering.input(0), position); };
  }

  int axis_;
};

class ArgSort final : public Sorting {
 public:
  using Sorting::Sorting;

  std::string_view name() const override { return "argsort"; }
  std::vector<DType> result_dtypes(std::span<const Variable> /*inputs*/) const override { return {DType::Int64}; }

  void evaluate(const Evaluation& evaluation) const override {
    const Shape& shape = evaluation.result().shape();
    const std::int64_t stride = strides_of(shape)[axis_];
    std::ranges::transform(sorted_offsets(evaluation.input(0)), evaluation.result().data<std::int64_t>().begin(),
                           [&](std::int64_t offset) { return offset / stride % shape[axis_]; });
  }

  std::vector<Array> lower(Lowering& lowering) const override {
    return {lowering.argsort(lowering.result_shape(), axis_, elements_in(lowering))};
  }

  std::vector<Derivative> pull_back(const Pullback& /*pullback*/) const override { return {}; }

  std::vector<Batched> batch(const Batching& batching) const override {
    return {{argsort(batching.inputs[0], {axis_ + 1})}};
  }
};

/// It equals a gather by `argsort`. It is a primitive because sorting without positions is several times faster.
class Sort final : public Sorting {
 public:
  using Sorting::Sorting;

  std::string_view name() const override { return "sort"; }

  void evaluate(const Evaluation& evaluation) const override {
    gather_elements(evaluation.input(0), sorted_offsets(evaluation.input(0)), evaluation.result());
  }

  std::vector<Array> lower(Lowering& lowering) const override {
    return {lowering.sort(lowering.result_shape(), axis_, elements_in(lowering))};
  }

  std::vector<Derivative> pull_back(const Pullback& pullback) const override {
    const Derivative& cotangent = pullback.cotangent();
    const Variable nothing = filler_like(pullback.input(0), cotangent.masking).value;
    return {cotangent.with_value(inc_subtensor(in_order_of(pullback.input(0), nothing), cotangent.value))};
  }

  std::vector<Derivative> push_forward(const Pushforward& pushforward) const override {
    const Derivative& tangent = pushforward.tangent();
    return {tangent.with_value(in_order_of(pushforward.input(0), tangent.value))};
  }

  std::vector<Batched> batch(const Batching& batching) const override {
    return {{sort(batching.inputs[0], {axis_ + 1})}};
  }

 private:
  Variable in_order_of(const Variable& x, const Variable& moved) const {
    return take_along_axis(moved, argsort(x, {axis_}), axis_);
  }
};

}  // namespace

Variable argsort(const Operand& x, AxisOption option) {
  const Site site(x, "argsort");
  return apply<ArgSort>({x}, checked_axis(option.axis.value_or(-1), x));
}

Variable sort(const Operand& x, AxisOption option) {
  const Site site(x, "sort");
  return apply<Sort>({x}, checked_axis(option.axis.value_or(-1), x));
}

TopK top_k(const Operand& x, std::int64_t count, AxisOption option) {
  const Site site(x, "top_k");
  const int axis = checked_axis(option.axis.value_or(-1), x);
  if (count < 0) reject<ValueError>("the count {} is negative", count);
  const auto along_axis = [&](const Variable& tensor, const Slice& range) { return index_along(tensor, axis, range); };
  Extents wanted(std::vector<Variable>(x.ndim(), unknown));
  wanted[axis] = count;
  const Variable enough = expect_shape(along_axis(x, slice(0, count)), wanted, Failure::Kind::Shape,
                                       "an axis of extent {} does not have {} elements to give");
  // Sorting the reversed line puts the first of several equal elements last, and so first among the largest.
  const Slice backwards = slice(none, none, -1);
  const Variable descending = along_axis(argsort(along_axis(x, backwards), {axis}), backwards);
  const Variable positions =
      specify_shape(shape(x, axis) - 1 - along_axis(descending, slice(0, shape(enough, axis))), wanted);
  return {take_along_axis(x, positions, axis), positions};
}

Loaders sort_loaders() {
  return {{"argsort", [](const SavedNode& node) { return argsort(node.only_input(), {node.integer("axis")}); }},
          {"sort", [](const SavedNode& node) { return sort(node.only_input(), {node.integer("axis")}); }}};
}

}  // namespace kroton
