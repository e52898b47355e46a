// Running sums, and the linear recurrence of which running sums and running products are special cases.

#include "ops/reduce/recurrence.h"

#include <kroton/indexing.h>
#include <kroton/reductions.h>

#include "ops/core/axes.h"
#include "ops/core/loaders.h"
#include "ops/core/primitive.h"
#include "ops/core/promotion.h"
#include "ops/core/reference_helpers.h"
#include "ops/elementwise/scalar_op.h"
#include "ops/shape/shape_ops.h"

namespace kroton {
namespace {

/// How the factors of a recurrence multiply, if it has any.
enum class Factors : std::uint8_t {
  None,
  Plain,
  Masked,     ///< The terms and the results are masked derivatives.
  Absorbing,  ///< 0 times an infinity or a NaN is 0. Only older saved functions have such factors.
};

Variable recur(std::vector<Variable> inputs, int axis, bool backwards, Factors factors = Factors::None);

/// Moves each element one place in the direction of travel, and puts a filler in the first place.
Variable delayed(const Variable& x, int axis, bool backwards, Masking masking = Masking::None) {
  std::vector<Index> from(axis + 1, slice());
  std::vector<Index> to = from;
  from.back() = slice(none, -1);
  to.back() = slice(1, none);
  if (backwards) std::swap(from, to);
  return set_subtensor(subtensor(filler_like(x, masking).value, to), subtensor(x, from));
}

/// y[i] = term[i] + factor[i] * y[i - 1]. Inputs: the terms, then the factors, which have the same shape. A running sum
/// has no factors, since they would all be 1. The gradient is the same recurrence, run the other way.
class Recurrence final : public Primitive {
 public:
  Recurrence(int axis, bool backwards, Factors factors)
      : axis_(axis), backwards_(backwards), factors_(factors), has_factors_(factors != Factors::None) {}

  std::string_view name() const override { return has_factors_ ? "recurrence" : "cumsum"; }
  Attributes attribute_list() const override {
    return {{"axis", axis_},
            {"backwards", backwards_},
            {"masked", is_masked()},
            {"absorbing", factors_ == Factors::Absorbing}};
  }
  Masking masking() const override { return is_masked() ? Masking::Lasting : Masking::None; }
  Linearity linearity(int input) const override { return input == 0 ? Linearity::Factor : Linearity::None; }

  std::vector<ExtentList> result_shapes(ShapeContext& context) const override {
    if (has_factors_) context.broadcast_to(context.shape(1), context.shape(0));
    return {context.shape(0)};
  }

  void evaluate(const Evaluation& evaluation) const override {
    const Shape& shape = evaluation.result().shape();
    const std::int64_t length = shape[axis_];
    const std::int64_t stride = strides_of(shape)[axis_];
    with_wide_type(evaluation.result().dtype(), [&]<class Wide>(Wide) {
      std::vector<Wide> values = evaluation.input(0).to_vector<Wide>();
      const auto factors = has_factors_ ? broadcast_as<Wide>(evaluation.input(1), shape) : std::vector<Wide>();
      for (const std::int64_t start : line_starts(shape, axis_)) {
        Accumulator<Wide> carried = 0;
        bool is_absent = is_masked();
        for (std::int64_t step = 0; step < length; ++step) {
          const std::int64_t at = start + (backwards_ ? length - 1 - step : step) * stride;
          if (is_absent || (factors_ == Factors::Absorbing && (carried == 0 || factors[at] == 0))) {
            carried = values[at];
            is_absent = is_absent && is_negative_zero(static_cast<double>(carried));
          } else if (is_masked()) {
            carried = values[at] + (factors[at] * carried + 0);
          } else {
            carried = values[at] + (has_factors_ ? factors[at] * carried : carried);
          }
          values[at] = static_cast<Wide>(carried);
        }
      }
      store(values, evaluation.result());
    });
  }

  std::vector<Array> lower(Lowering& lowering) const override {
    const Scalars shape = lowering.result_shape();
    const DType dtype = lowering.input(0).dtype;
    // A float32 running total would lose a digit for every tenfold in length.
    const DType carried_dtype = is_float(dtype) ? DType::Float64 : dtype;
    const auto travelled = [&](Scalars position) {
      if (backwards_) position[axis_] = shape[axis_] - 1 - position[axis_];
      return position;
    };
    const Array run = lowering.recur(shape, axis_, dtype, carried_dtype, [&](const Scalars& position, Scalar carried) {
      const auto operand = [&](int input) {
        return cast(lowering.read_broadcast(lowering.input(input), travelled(position)), carried_dtype);
      };
      if (!has_factors_) return operand(0) + carried;
      if (is_masked()) return operand(0) + masked_mul(select(position[axis_] == 0, -0.0, carried), operand(1));
      return operand(0) + (factors_ == Factors::Absorbing ? absorbing_mul(operand(1), carried) : operand(1) * carried);
    });
    return {lowering.view(shape, [&](const Scalars& position) { return lowering.read(run, travelled(position)); })};
  }

  std::vector<Derivative> pull_back(const Pullback& pullback) const override {
    if (!has_factors_) return {running_sums(pullback.cotangent(), !backwards_)};
    const Derivative of_terms = run(pullback.cotangent(), delayed(pullback.input(1), axis_, !backwards_), !backwards_);
    return {of_terms, times_earlier_results(of_terms, pullback.node)};
  }

  std::vector<Derivative> push_forward(const Pushforward& pushforward) const override {
    Derivative terms = pushforward.tangent();
    if (!has_factors_) return {running_sums(terms, backwards_)};
    if (terms.defined() && is_masked()) terms = only_where(!is_absent(pushforward.input(0)), terms);
    if (pushforward.tangents[1].defined())
      terms = terms + times_earlier_results(pushforward.tangents[1], pushforward.node);
    return {run(terms, pushforward.input(1), backwards_)};
  }

  std::vector<Batched> batch(const Batching& batching) const override {
    if (!has_factors_) return {{recur({batching.inputs[0]}, axis_ + 1, backwards_)}};
    return {{recur({batching.spread(0), batching.spread(1)}, axis_ + 1, backwards_, factors_)}};
  }

 private:
  bool is_masked() const { return factors_ == Factors::Masked; }

  Derivative running_sums(const Derivative& terms, bool backwards) const {
    return add_up(terms, [&](const Variable& x) { return recur({x}, axis_, backwards); });
  }

  Derivative run(const Derivative& terms, const Variable& factors, bool backwards) const {
    return terms.with_value(
        recur({terms.value, factors}, axis_, backwards, terms.is_masked() ? Factors::Masked : Factors::Plain));
  }

  /// The slope in each factor is the result before it.
  Derivative times_earlier_results(const Derivative& derivative, const Apply& node) const {
    const Variable earlier = delayed(node.output(), axis_, backwards_, masking());
    const Derivative product = chain(derivative, earlier);
    return is_masked() ? only_where(!is_absent(earlier), product) : product;
  }

  int axis_;
  bool backwards_;
  Factors factors_;
  bool has_factors_;
};

Variable recur(std::vector<Variable> inputs, int axis, bool backwards, Factors factors) {
  return apply<Recurrence>(std::move(inputs), axis, backwards, factors);
}

/// For each element, the product of the elements before it.
Variable product_so_far(const Variable& x, int axis, bool backwards) {
  const Variable is_first = positions_along(x, axis) == (backwards ? shape(x, axis) - 1 : Variable(0));
  return recur({broadcast_to(cast(is_first, x.dtype()), shape(x)), delayed(x, axis, backwards)}, axis, backwards,
               Factors::Plain);
}

}  // namespace

Variable linear_recurrence(const Variable& terms, const Variable& factors, int axis) {
  return recur({terms, factors}, axis, false, Factors::Plain);
}

Variable product_of_others(const Variable& x, int axis) {
  return product_so_far(x, axis, false) * product_so_far(x, axis, true);
}

Variable cumsum(const Operand& x, AxisOption option) {
  const Site site(x, "cumsum");
  if (!option.axis) return cumsum(flatten(x), {0});
  return recur({widened_for_totals(x)}, checked_axis(*option.axis, x), false);
}

Loaders recurrence_loaders() {
  const auto load = [](int count, const SavedNode& node) {
    const Variables inputs = promoted(node.inputs(count));
    SavedNode::require(inputs[0].dtype() != DType::Bool, "its input is bools");
    Factors factors = count == 1 ? Factors::None : Factors::Plain;
    if (count == 2 && node.flag("absorbing")) factors = Factors::Absorbing;
    if (count == 2 && node.flag("masked")) factors = Factors::Masked;
    SavedNode::require(factors <= Factors::Plain || is_float(inputs[0].dtype()), "its inputs are not floats");
    return recur(inputs, checked_axis(node.integer("axis"), inputs[0]), node.flag("backwards"), factors);
  };
  return {{"cumsum", std::bind_front(load, 1)}, {"recurrence", std::bind_front(load, 2)}};
}

}  // namespace kroton
