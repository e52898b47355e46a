// `argsort`, which is a primitive, and `sort`, which gathers by its result.

#include <kroton/indexing.h>
#include <kroton/reductions.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "ops/core/axes.h"
#include "ops/core/loaders.h"
#include "ops/core/primitive.h"
#include "ops/core/reference_helpers.h"

namespace kroton {
namespace {

/// A uint64 that sorts in the same order as `x`. -0 is equal to 0, and NaN comes last.
Scalar sort_key(Scalar x) {
  constexpr std::uint64_t top_bit = std::uint64_t{1} << 63;
  if (is_signed_integer(x.dtype())) return cast(x, DType::UInt64) ^ top_bit;
  if (!is_float(x.dtype())) return cast(x, DType::UInt64);
  const Scalar bits = bitcast(cast(x, DType::Float64) + 0.0, DType::UInt64);
  return select(is_nan(x), std::numeric_limits<std::uint64_t>::max(), select(x < 0, ~bits, bits | top_bit));
}

class ArgSort final : public Primitive {
 public:
  explicit ArgSort(int axis) : axis_(axis) {}

  std::string_view name() const override { return "argsort"; }
  Attributes attribute_list() const override { return {{"axis", axis_}}; }
  std::vector<DType> result_dtypes(std::span<const Variable> /*inputs*/) const override { return {DType::Int64}; }
  std::vector<ExtentList> result_shapes(ShapeContext& context) const override { return {context.shape(0)}; }

  void evaluate(const Evaluation& evaluation) const override {
    const Shape& shape = evaluation.result().shape();
    const std::int64_t stride = strides_of(shape)[axis_];
    const std::span<std::int64_t> result = evaluation.result().data<std::int64_t>();
    with_wide_type(evaluation.input(0).dtype(), [&]<class Wide>(Wide) {
      const std::vector<Wide> values = evaluation.input(0).to_vector<Wide>();
      for (const std::int64_t start : line_starts(shape, axis_)) {
        std::vector<std::int64_t> order(shape[axis_]);
        std::iota(order.begin(), order.end(), std::int64_t{0});
        std::stable_sort(order.begin(), order.end(), [&](std::int64_t i, std::int64_t j) {
          const Wide a = values[start + i * stride];
          const Wide b = values[start + j * stride];
          return a < b || (std::isnan(b) && !std::isnan(a));
        });
        for (std::int64_t i = 0; i < shape[axis_]; ++i) result[start + i * stride] = order[i];
      }
    });
  }

  std::vector<Array> lower(Lowering& lowering) const override {
    return {lowering.order(lowering.result_shape(), axis_, [&](const Scalars& position) {
      return sort_key(lowering.read(lowering.input(0), position));
    })};
  }

  std::vector<Derivative> pull_back(const Pullback& /*pullback*/) const override { return {}; }

  std::vector<Batched> batch(const Batching& batching) const override {
    return {{argsort(batching.inputs[0], {axis_ + 1})}};
  }

 private:
  int axis_;
};

}  // namespace

Variable argsort(const Operand& x, AxisOption option) {
  const Site site(x, "argsort");
  return apply<ArgSort>({x}, checked_axis(option.axis.value_or(-1), x));
}

Variable sort(const Operand& x, AxisOption option) {
  const Site site(x, "sort");
  return take_along_axis(x, argsort(x, option), option.axis.value_or(-1));
}

Loaders sort_loaders() {
  return {{"argsort", [](const SavedNode& node) { return argsort(node.only_input(), {node.integer("axis")}); }}};
}

}  // namespace kroton
