// The primitives that combine elements along axes.

#include "ops/reduce/reduce.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/core/axes.h"
#include "ops/core/loaders.h"
#include "ops/core/presence.h"
#include "ops/core/primitive.h"
#include "ops/core/promotion.h"
#include "ops/core/reference_helpers.h"
#include "ops/elementwise/scalar_op.h"
#include "ops/reduce/recurrence.h"
#include "ops/shape/shape_ops.h"

namespace kroton {
namespace {

template <class Wide>
Wide extreme_of(DType dtype, bool highest) {
  return Tensor(highest ? HUGE_VAL : -HUGE_VAL).astype(dtype).item<Wide>();
}

template <class Total, class Wide>
void fold(const Tensor& source, const Shape& kept, Total identity, Tensor& result, Total (*step)(Total, Total)) {
  const std::vector<Wide> values = source.to_vector<Wide>();
  const Offsets targets = broadcast_offsets(kept, source.shape());
  std::vector<Total> totals(result.size(), identity);
  for (std::size_t i = 0; i < values.size(); ++i) totals[targets[i]] = step(totals[targets[i]], values[i]);
  store(std::vector<Wide>(totals.begin(), totals.end()), result);
}

/// Combines the elements of `source` that each element of a tensor of shape `kept` would broadcast to.
void reduce_reference(Combine combine, const Tensor& source, const Shape& kept, Tensor& result) {
  if (source.dtype() == DType::Bool && combine != Combine::Add) {
    Tensor counted = Tensor::empty(result.shape(), DType::UInt8);
    reduce_reference(combine, source.astype(DType::UInt8), kept, counted);
    convert_elements(counted, result);
    return;
  }
  with_wide_type(source.dtype(), [&]<class Wide>(Wide) {
    using Total = Accumulator<Wide>;
    if (combine == Combine::Add) {
      fold<Total, Wide>(source, kept, 0, result, [](Total a, Total b) { return a + b; });
    } else if (combine == Combine::Multiply) {
      fold<Total, Wide>(source, kept, 1, result, [](Total a, Total b) { return a * b; });
    } else if (combine == Combine::Max) {
      fold<Wide, Wide>(source, kept, extreme_of<Wide>(source.dtype(), false), result,
                       [](Wide a, Wide b) { return a > b || std::isnan(a) ? a : b; });
    } else {
      fold<Wide, Wide>(source, kept, extreme_of<Wide>(source.dtype(), true), result,
                       [](Wide a, Wide b) { return a < b || std::isnan(a) ? a : b; });
    }
  });
}

Array reduce_input(Lowering& lowering, const std::vector<bool>& reduced, Combine combine) {
  const Array& source = lowering.input(0);
  return lowering.reduce(source.shape, reduced, combine,
                         [&](const Scalars& position) { return lowering.read(source, position); });
}

Array masked_totals(Lowering& lowering, const std::vector<bool>& reduced) {
  if (std::ranges::count(reduced, true) == 0) return lowering.input(0);
  const Array totals = reduce_input(lowering, reduced, Combine::Add);
  const Array presence = presence_along(lowering, lowering.input(0), reduced);
  return lowering.define(totals.shape, [&](const Scalars& position) {
    return absent_unless(lowering.read(presence, position), lowering.read(totals, position));
  });
}

/// Multiplies in order along the axis. If the product were split among lanes, one partial product could overflow while
/// another is 0.
Array multiply_in_order(Lowering& lowering, const std::vector<bool>& reduced, int axis) {
  constexpr std::int64_t max_written_out = 8;
  const Array& source = lowering.input(0);
  if (const std::int64_t length = source.shape[axis].as_integer().value_or(0);
      length >= 1 && length <= max_written_out) {
    Scalars shape = source.shape;
    shape[axis] = lowering.pool().integer(1);
    return lowering.define(shape, [&](Scalars position) {
      // Only a partial product needs the wider range.
      Scalar product = lowering.pool().constant(length > 2 ? DType::Float64 : source.dtype, 1);
      for (std::int64_t i = 0; i < length; ++i) {
        position[axis] = lowering.pool().integer(i);
        product = product * cast(lowering.read(source, position), product.dtype());
      }
      return cast(product, source.dtype);
    });
  }
  const Array running =
      lowering.recur(source.shape, axis, source.dtype, DType::Float64, [&](const Scalars& position, Scalar carried) {
        return cast(lowering.read(source, position), DType::Float64) * select(position[axis] == 0, 1, carried);
      });
  // Pick the last element of each line with a reduction, because an empty line has no last element.
  return lowering.reduce(source.shape, reduced, Combine::Multiply, [&](const Scalars& position) {
    return select(position[axis] == source.shape[axis] - 1, lowering.read(running, position), 1);
  });
}

struct Reduction {
  std::string_view name;
  Combine combine;
  bool needs_elements = false;
  /// Whether the first of tied extremes takes the whole gradient.
  bool first_tie_wins = false;
};

class Reduce final : public Primitive {
 public:
  Reduce(const Reduction& reduction, std::vector<int> axes, bool keepdims)
      : reduction_(reduction), axes_(std::move(axes)), keepdims_(keepdims) {
    std::ranges::sort(axes_);
  }

  Combine combine() const { return reduction_.combine; }
  ReduceOptions options() const { return {axes_, keepdims_}; }
  std::string_view name() const override { return reduction_.name; }
  Attributes attribute_list() const override {
    return {{"axes", axes_, "axis=" + list_text(axes_)}, {"keepdims", keepdims_}};
  }
  Linearity linearity(int /*input*/) const override {
    return combine() == Combine::Add ? Linearity::Term : Linearity::None;
  }

  std::vector<ExtentList> result_shapes(ShapeContext& context) const override {
    const ExtentList source = context.shape(0);
    ExtentList shape;
    for (int axis = 0; axis < std::ssize(source); ++axis) {
      if (!reduces(axis) || keepdims_) shape.push_back(reduces(axis) ? 1 : source[axis]);
      if (reduces(axis) && reduction_.needs_elements) {
        context.require(0 < source[axis], {Failure::Kind::Value, "axis {} is empty, so it has no extreme", {axis}});
      }
    }
    return {shape};
  }

  void evaluate(const Evaluation& evaluation) const override {
    Shape kept = evaluation.input(0).shape();
    for (const int axis : axes_) kept[axis] = 1;
    reduce_reference(combine(), evaluation.input(0), kept, evaluation.result());
  }

  std::vector<Array> lower(Lowering& lowering) const override {
    std::vector<bool> reduced(lowering.input(0).shape.size());
    for (const int axis : axes_) reduced[axis] = true;
    const Array kept = combine() == Combine::Multiply && is_float(lowering.result_dtype())
                           ? multiply_in_order(lowering, reduced, axes_.front())
                           : reduce_input(lowering, reduced, combine());
    if (keepdims_) return {kept};
    return {lowering.view(lowering.result_shape(), [&](Scalars position) {
      for (const int axis : axes_) position.insert(position.begin() + axis, lowering.pool().integer(0));
      return lowering.read(kept, position);
    })};
  }

  std::vector<Derivative> pull_back(const Pullback& pullback) const override {
    const Derivative cotangent = pullback.cotangent().with_value(with_kept_axes(pullback.cotangent().value));
    if (combine() == Combine::Add)
      return {cotangent.with_value(broadcast_to(cotangent.value, shape(pullback.input(0))))};
    return {times_slopes(cotangent, pullback.node, Masking::Lasting)};
  }

  std::vector<Derivative> push_forward(const Pushforward& pushforward) const override {
    const Derivative& tangent = pushforward.tangent();
    return {add_up(combine() == Combine::Add ? tangent : times_slopes(tangent, pushforward.node, Masking::None),
                   [&](const Variable& terms) { return sum(terms, options()); })};
  }

  std::vector<Batched> batch(const Batching& batching) const override {
    std::vector<int> axes = axes_;
    for (int& axis : axes) ++axis;
    return {{apply<Reduce>({batching.inputs[0]}, reduction_, std::move(axes), keepdims_)}};
  }

 private:
  bool reduces(int axis) const { return std::ranges::binary_search(axes_, axis); }

  /// A derivative times the result's slope in each element of the input. `of_losers` says whether the elements that
  /// lose to a shared extreme become absent, which lets the sums that follow skip them.
  Derivative times_slopes(const Derivative& derivative, const Apply& node, Masking of_losers) const {
    const Variable& x = node.inputs()[0];
    if (combine() == Combine::Multiply) return chain(derivative, product_of_others(x, axes_.front()));
    // `Inliner::marks_winners` knows this formula, and so that few of these flags are set.
    const Variable wins = x == with_kept_axes(node.output()) || isnan(x);
    if (reduction_.first_tie_wins) return chain(derivative, only_first(wins));
    const Variable ties = sum(cast(wins, x.dtype()), {axes_, true});
    const Derivative share =
        derivative.is_masked() ? chain(derivative, reciprocal(ties)) : Derivative{derivative.value / ties};
    return chain(masked(share, of_losers), wins);
  }

  /// Of the flags that go into each result, keeps only the first that is set, in row-major order.
  Variable only_first(const Variable& flags) const {
    Variable rank = 0;
    for (const int axis : axes_) rank = rank * shape(flags, axis) + positions_along(flags, axis);
    // An int32 is no wider than a float, so the ranks and the values fit in vectors with the same number of lanes.
    rank = cast(rank, DType::Int32);
    return rank == min(select(flags, rank, std::numeric_limits<std::int32_t>::max()), {axes_, true});
  }

  Variable with_kept_axes(const Variable& result) const {
    if (keepdims_ || result.ndim() == 0) return result;
    std::vector<int> pattern = all_axes(result.ndim());
    for (const int axis : axes_) pattern.insert(pattern.begin() + axis, 'x');
    return dimshuffle(result, pattern);
  }

  Reduction reduction_;
  std::vector<int> axes_;
  bool keepdims_;
};

/// Inputs: the tensor, then the extents.
class SumTo final : public Primitive {
 public:
  /// If the tensor is a masked derivative, a total is absent where all its terms are.
  explicit SumTo(bool is_masked) : is_masked_(is_masked) {}

  std::string_view name() const override { return "sum_to"; }
  Attributes attribute_list() const override { return is_masked_ ? Attributes{{"masked", true}} : Attributes(); }
  Linearity linearity(int input) const override { return input == 0 ? Linearity::Term : Linearity::None; }
  Use use_of(int input) const override { return input == 0 ? Use::Value : Use::Extent; }

  std::vector<ExtentList> result_shapes(ShapeContext& context) const override {
    const ExtentList shape = context.extents_from(1);
    context.broadcast_to(shape, context.shape(0));
    return {shape};
  }

  void evaluate(const Evaluation& evaluation) const override {
    if (evaluation.input(0).size() == evaluation.result().size()) {
      convert_elements(evaluation.input(0), evaluation.result());
    } else if (is_masked_) {
      fold<long double, double>(evaluation.input(0), evaluation.result().shape(), -0.0L, evaluation.result(),
                                [](long double a, long double b) { return a + b; });
    } else {
      reduce_reference(Combine::Add, evaluation.input(0), evaluation.result().shape(), evaluation.result());
    }
  }

  std::vector<Array> lower(Lowering& lowering) const override {
    const Scalars shape = lowering.result_shape();
    const std::size_t added = lowering.input(0).shape.size() - shape.size();
    std::vector<bool> reduced(added, true);
    for (const Scalar extent : shape) reduced.push_back(lowering.is_one(extent));
    const Array kept = is_masked_ ? masked_totals(lowering, reduced) : reduce_input(lowering, reduced, Combine::Add);
    return {lowering.view(shape, [&](Scalars position) {
      position.insert(position.begin(), added, lowering.pool().integer(0));
      return lowering.read(kept, position);
    })};
  }

  std::vector<Derivative> pull_back(const Pullback& pullback) const override {
    return {pullback.cotangent().with_value(broadcast_to(pullback.cotangent().value, shape(pullback.input(0))))};
  }

  std::vector<Derivative> push_forward(const Pushforward& pushforward) const override {
    return {sum_to(pushforward.tangent(), Extents(std::span(pushforward.node.inputs()).subspan(1)))};
  }

  std::vector<Batched> batch(const Batching& batching) const override {
    std::vector<int> leading = all_axes(batching.node.inputs()[0].ndim() - batching.node.output().ndim());
    for (int& axis : leading) ++axis;
    Extents extents = batching.inputs;
    extents.front() = batching.count;
    const Derivative batch{batching.inputs[0], is_masked_ ? Masking::Lasting : Masking::None};
    const auto without_leading = [&](const Variable& x) { return sum(x, {leading}); };
    return {{sum_to(leading.empty() ? batch : add_up(batch, without_leading), extents).value}};
  }

 private:
  bool is_masked_;
};

Variable reduce(const Reduction& reduction, const Variable& x, const ReduceOptions& options) {
  std::vector<int> axes = checked_axes(options.axis, x);
  return axes.empty() ? cast(x, x.dtype()) : apply<Reduce>({x}, reduction, std::move(axes), options.keepdims);
}

}  // namespace

std::optional<ReduceOptions> as_sum(const Apply& node) {
  const auto* op = dynamic_cast<const Reduce*>(&node.op());
  return op != nullptr && op->combine() == Combine::Add ? std::optional(op->options()) : std::nullopt;
}

bool is_extreme(const Apply& node) {
  const auto* op = dynamic_cast<const Reduce*>(&node.op());
  return op != nullptr && (op->combine() == Combine::Max || op->combine() == Combine::Min);
}

Variable sum(const Operand& x, const ReduceOptions& options) {
  const Site site(x, "sum");
  return reduce({"sum", Combine::Add}, widened_for_totals(x), options);
}

Variable prod(const Operand& x, const ReduceOptions& options) {
  const Site site(x, "prod");
  // Reduce one axis at a time, as the gradient requires. Start with the last, so that the other axes keep their
  // numbers.
  std::vector<int> axes = checked_axes(options.axis, x);
  std::ranges::sort(axes, std::greater());
  Variable product = widened_for_totals(x);
  for (const int axis : axes) product = reduce({"prod", Combine::Multiply}, product, {axis, options.keepdims});
  return product;
}

Variable max(const Operand& x, const ReduceOptions& options) {
  const Site site(x, "max");
  return reduce({"max", Combine::Max, true}, x, options);
}

Variable min(const Operand& x, const ReduceOptions& options) {
  const Site site(x, "min");
  return reduce({"min", Combine::Min, true}, x, options);
}

Variable max_or_lowest(const Variable& x, const ReduceOptions& options) {
  return reduce({"max_or_lowest", Combine::Max}, x, options);
}

Variable first_max(const Variable& x, const ReduceOptions& options) {
  return reduce({"first_max", Combine::Max, true, true}, x, options);
}

Variable all(const Operand& x, const ReduceOptions& options) {
  const Site site(x, "all");
  return reduce({"all", Combine::Min}, cast(x, DType::Bool), options);
}

Variable any(const Operand& x, const ReduceOptions& options) {
  const Site site(x, "any");
  return reduce({"any", Combine::Max}, cast(x, DType::Bool), options);
}

Variable sum_to(const Operand& x, const Extents& extents) {
  const Site site(x, "sum_to");
  return extents.empty() ? sum(x) : apply<SumTo>(with_extents(widened_for_totals(x), extents), false);
}

Derivative sum_to(const Derivative& derivative, const Extents& extents) {
  const Variable& value = derivative.value;
  if (!derivative.is_masked()) return {sum_to(value, extents)};
  return value.ndim() == 0 ? derivative : derivative.with_value(apply<SumTo>(with_extents(value, extents), true));
}

Loaders reduce_loaders() {
  const auto along_axes = [](auto reduction) -> Loader {
    return [=](const SavedNode& node) {
      return reduction(node.only_input(), {node.integers("axes"), node.flag("keepdims")});
    };
  };
  const auto load_sum_to = [](const SavedNode& node) {
    const bool is_masked = node.flag("masked");
    SavedNode::require(!is_masked || is_float(node.input(0).dtype()), "its masked input is not a float");
    return sum_to(Derivative{node.input(0), is_masked ? Masking::Lasting : Masking::None}, node.inputs_from(1)).value;
  };
  using Public = Variable (*)(const Operand&, const ReduceOptions&);
  return {{"sum", along_axes(Public(sum))},
          {"prod", along_axes(Public(prod))},
          {"max", along_axes(Public(max))},
          {"min", along_axes(Public(min))},
          {"all", along_axes(Public(all))},
          {"any", along_axes(Public(any))},
          {"max_or_lowest", along_axes(max_or_lowest)},
          {"first_max", along_axes(first_max)},
          {"sum_to", load_sum_to}};
}

}  // namespace kroton
