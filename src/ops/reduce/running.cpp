// Running maxima, products and log-sums. Only the first is a primitive, and the others are linear recurrences.

#include <kroton/arrays.h>
#include <kroton/convolution.h>
#include <kroton/grad.h>
#include <kroton/indexing.h>

#include <cmath>

#include "ops/core/axes.h"
#include "ops/core/loaders.h"
#include "ops/core/promotion.h"
#include "ops/core/reference_helpers.h"
#include "ops/elementwise/scalar_op.h"
#include "ops/index/subtensor.h"
#include "ops/reduce/recurrence.h"
#include "ops/shape/shape_ops.h"

namespace kroton {
namespace {

class RunningMax final : public Primitive {
 public:
  explicit RunningMax(int axis) : axis_(axis) {}

  std::string_view name() const override { return "cummax"; }
  Attributes attribute_list() const override { return {{"axis", axis_}}; }
  Masking masking() const override { return Masking::Lasting; }
  std::vector<ExtentList> result_shapes(ShapeContext& context) const override { return {context.shape(0)}; }

  void evaluate(const Evaluation& evaluation) const override {
    const Shape& shape = evaluation.result().shape();
    const std::int64_t stride = strides_of(shape)[axis_];
    with_wide_type(evaluation.result().dtype(), [&]<class Wide>(Wide) {
      std::vector<Wide> values = evaluation.input(0).to_vector<Wide>();
      for (const std::int64_t start : line_starts(shape, axis_)) {
        for (std::int64_t at = start + stride; at < start + shape[axis_] * stride; at += stride) {
          if (values[at - stride] > values[at] || std::isnan(values[at - stride])) values[at] = values[at - stride];
        }
      }
      store(values, evaluation.result());
    });
  }

  std::vector<Array> lower(Lowering& lowering) const override {
    const DType dtype = lowering.result_dtype();
    const DType carried_dtype = dtype == DType::Bool ? DType::UInt8 : dtype;
    return {
        lowering.recur(lowering.result_shape(), axis_, dtype, carried_dtype, [&](const Scalars& at, Scalar carried) {
          const Scalar element = cast(lowering.read(lowering.input(0), at), carried_dtype);
          const Scalar takes_over = is_float(dtype) ? is_nan(element) | (at[axis_] == 0) : at[axis_] == 0;
          return select(takes_over, element, max(element, carried));
        })};
  }

  std::vector<Derivative> pull_back(const Pullback& pullback) const override {
    const Derivative terms = masked(pullback.cotangent(), pullback.meets_slope[0] ? Masking::Lasting : Masking::None);
    const Variable nothing = filler_like(pullback.input(0), terms.masking).value;
    return {terms.with_value(inc_subtensor(at_winners(nothing, pullback.node), terms.value))};
  }

  std::vector<Derivative> push_forward(const Pushforward& pushforward) const override {
    return {pushforward.tangent().with_value(at_winners(pushforward.tangent().value, pushforward.node))};
  }

  std::vector<Batched> batch(const Batching& batching) const override {
    return {{cummax(batching.inputs[0], {axis_ + 1})}};
  }

 private:
  Variable at_winners(const Variable& values, const Apply& node) const {
    const Variable& x = node.inputs()[0];
    const Variable own_positions = select(x == node.output() || isnan(x), positions_along(x, axis_), 0);
    return take_along_axis(values, cummax(own_positions, {axis_}), axis_);
  }

  int axis_;
};

}  // namespace

Variable cummax(const Operand& x, AxisOption option) {
  const Site site(x, "cummax");
  if (!option.axis) return cummax(flatten(x), {0});
  return apply<RunningMax>({x}, checked_axis(*option.axis, x));
}

Variable cumprod(const Operand& x, AxisOption option) {
  const Site site(x, "cumprod");
  if (!option.axis) return cumprod(flatten(x), {0});
  const int axis = checked_axis(*option.axis, x);
  const Variable values = widened_for_totals(x);
  const Variable is_first = positions_along(x, axis) == 0;
  // Adding -0 keeps the sign of a product that is 0.
  const Variable nothing = cast(-0.0, values.dtype());
  return linear_recurrence(select(is_first, values, nothing), select(is_first, nothing, values), axis);
}

Variable logcumsumexp(const Operand& x, AxisOption option) {
  const Site site(x, "logcumsumexp");
  if (!option.axis) return logcumsumexp(flatten(x), {0});
  const int axis = checked_axis(*option.axis, x);
  const Variable values = cast(x, float_for(x.dtype()));
  const Variable highest = cummax(stop_gradient(values), {axis});
  std::vector<PadWidth> widths(x.ndim(), {0, 0});
  widths[axis].before = 1;
  const Variable before =
      specify_shape(index_along(pad(highest, widths, {.value = -HUGE_VAL}), axis, slice(0, -1)), shape(x));

  // The value adds up the weights of all the elements but the highest, which would round the others away.
  const Variable weight = select(isinf(values) && values == before, 0, exp(-abs(values - before)));
  const Variable value = highest + log1p(linear_recurrence(weight, select(values > before, weight, 1), axis));

  const Variable shift = select(isfinite(highest), highest, 0);
  return straight_through(value, log_of_total(linear_recurrence(exp(values - shift), exp(before - shift), axis)));
}

Loaders running_loaders() {
  return {{"cummax", [](const SavedNode& node) { return cummax(node.only_input(), {node.integer("axis")}); }}};
}

}  // namespace kroton
