// Ops that read, check, fill or count up to extents.

#include "ops/shape/shape_ops.h"

#include <kroton/elementwise.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "graph/lasting_text.h"
#include "graph/leaves.h"
#include "ops/core/axes.h"
#include "ops/core/constant_graph.h"
#include "ops/core/loaders.h"
#include "ops/core/pass_through.h"
#include "ops/core/promotion.h"
#include "ops/elementwise/scalar_op.h"

namespace kroton {
namespace {

constexpr std::string_view users_message = "an extent is {} where {} is expected";

class ShapeOf final : public Primitive {
 public:
  explicit ShapeOf(int axis) : axis_(axis) {}

  int axis() const { return axis_; }
  std::string_view name() const override { return "shape"; }
  Attributes attribute_list() const override { return {{"axis", axis_}}; }
  Use use_of(int /*input*/) const override { return Use::Shape; }
  std::vector<DType> result_dtypes(std::span<const Variable> /*inputs*/) const override { return {DType::Int64}; }
  std::vector<ExtentList> result_shapes(ShapeContext& /*context*/) const override { return {{}}; }

  Extent value_from_shapes(std::span<const Variable> inputs) const override {
    return to_extents(inputs[0].type().shape)[axis_];
  }

  void evaluate(const Evaluation& evaluation) const override {
    evaluation.result() = to_shape(evaluation.shapes.shape(0))[axis_];
  }

  std::vector<Array> lower(Lowering& lowering) const override {
    return {lowering.view({}, [&](const Scalars&) { return lowering.shapes().shape(0)[axis_].in(lowering.pool()); })};
  }

  std::vector<Derivative> pull_back(const Pullback& /*pullback*/) const override { return {}; }

  std::vector<Batched> batch(const Batching& batching) const override {
    return {{shape(batching.inputs[0], axis_ + 1), false}};
  }

 private:
  int axis_;
};

/// Inputs: the tensor, then the expected extent of each axis in `axes_`.
class SpecifyShape final : public PassThrough {
 public:
  SpecifyShape(std::vector<int> axes, Failure::Kind kind, std::string_view message)
      : axes_(std::move(axes)), kind_(kind), message_(message) {}

  const std::vector<int>& axes() const { return axes_; }
  std::string_view name() const override {
    if (kind_ == Failure::Kind::Shape) return "specify_shape";
    return kind_ == Failure::Kind::Index ? "check_mask" : "check_extents";
  }
  Attributes attribute_list() const override {
    return {{"axes", axes_}, {"message", std::string(message_), not_shown}};
  }

  /// A formula shows only the checks that the user wrote.
  std::string format(std::span<const std::string> inputs) const override {
    return message_ == users_message ? Op::format(inputs) : inputs[0];
  }

  Use use_of(int input) const override { return input == 0 ? Use::Value : Use::Extent; }
  bool only_moves_elements() const override { return true; }

  std::vector<ExtentList> result_shapes(ShapeContext& context) const override {
    ExtentList shape = context.shape(0);
    for (int i = 0; i < std::ssize(axes_); ++i) {
      Extent& extent = shape[axes_[i]];
      extent = context.equal(extent, context.value(1 + i), message_, kind_);
    }
    return {shape};
  }

  std::vector<Derivative> push_forward(const Pushforward& pushforward) const override {
    return {pushforward.tangent().with_value(pushforward.applied_to_first(pushforward.tangent().value))};
  }

  std::vector<Batched> batch(const Batching& batching) const override {
    std::vector<int> axes = axes_;
    for (int& axis : axes) ++axis;
    return {{apply<SpecifyShape>(Variables(batching.inputs), std::move(axes), kind_, message_)}};
  }

 private:
  std::vector<int> axes_;
  Failure::Kind kind_;
  std::string_view message_;
};

/// Zeros, ones or absent derivatives (-0), of the input's dtype and shape.
class FillLike final : public Primitive {
 public:
  explicit FillLike(double value) : value_(value) {}

  std::string_view name() const override {
    if (value_ == 1) return "ones_like";
    return std::signbit(value_) ? "absent_like" : "zeros_like";
  }
  Use use_of(int /*input*/) const override { return Use::Shape; }
  std::vector<ExtentList> result_shapes(ShapeContext& context) const override { return {context.shape(0)}; }

  void evaluate(const Evaluation& evaluation) const override {
    Tensor& result = evaluation.result();
    result = Tensor::full(result.shape(), Tensor(value_).astype(result.dtype()));
  }

  std::vector<Array> lower(Lowering& lowering) const override {
    const Scalar value = lowering.pool().constant(lowering.result_dtype(), value_);
    return {lowering.view(lowering.result_shape(), [&](const Scalars&) { return value; })};
  }

  std::vector<Derivative> pull_back(const Pullback& /*pullback*/) const override { return {}; }

  std::vector<Batched> batch(const Batching& batching) const override {
    Extents extents = shape(batching.inputs[0]);
    extents.erase(extents.begin());
    return {{apply<FillLike>({zeros(extents, batching.inputs[0].dtype())}, value_), false}};
  }

 private:
  double value_;
};

/// 0, 1, ..., count - 1. A negative count means that the bounds given to `arange` describe no range.
class Iota final : public Primitive {
 public:
  std::string_view name() const override { return "arange"; }
  Use use_of(int /*input*/) const override { return Use::Extent; }

  std::vector<ExtentList> result_shapes(ShapeContext& context) const override {
    const Extent count = context.value(0);
    context.require(0 <= count,
                    {Failure::Kind::Value, "the step is 0 or infinite, or the bounds give no finite count"});
    return {{count}};
  }

  void evaluate(const Evaluation& evaluation) const override {
    const std::span<std::int64_t> values = evaluation.result().data<std::int64_t>();
    std::iota(values.begin(), values.end(), std::int64_t{0});
  }

  std::vector<Array> lower(Lowering& lowering) const override {
    return {lowering.view(lowering.result_shape(), [](const Scalars& position) { return position[0]; })};
  }

  std::vector<Derivative> pull_back(const Pullback& /*pullback*/) const override { return {}; }

  std::vector<Batched> batch(const Batching& /*batching*/) const override {
    throw InternalError("an extent has been batched");
  }
};

/// 0, 1, ..., count - 1, where `count` is computed from `bounds`. If the bounds are literals, the result's type has the
/// length.
Variable count_up(const Variable& count, std::span<const Variable> bounds) {
  const bool is_known = std::ranges::all_of(bounds, irreplaceable_value);
  return apply<Iota>({is_known ? Variable(evaluate_constant_graph(count)) : count});
}

/// ceil((stop - start) / step), at least 0; or -1 if there is no such number.
Variable count_of_range(const Variable& start, const Variable& stop, const Variable& step) {
  if (is_float(start.dtype())) {
    const auto wide = [](const Variable& x) { return cast(x, DType::Float64); };
    const Variable count = ceil((wide(stop) - wide(start)) / wide(step));
    // The quotient may underflow to 0 even though the range contains `start`.
    const Variable holds_start = select(step > 0, (start < stop), (start > stop));
    return cast(select(isfinite(count) && isfinite(step), maximum(count, holds_start), -1), DType::Int64);
  }
  // Unsigned, because the distance between two int64 may not fit in one.
  const Variable rises = step > 0;
  const Variable low = select(rises, start, stop);
  const Variable high = select(rises, stop, start);
  const Variable stride = maximum(cast(abs(step), DType::UInt64), 1);
  const Variable count = as_extent(floor_div(cast(high - low, DType::UInt64) - 1, stride) + 1);
  return select(step == 0, -1, select(low < high, count, 0));
}

class Preference final : public PassThrough {
 public:
  std::string_view name() const override { return "preferred"; }

  std::vector<Array> lower(Lowering& lowering) const override {
    const Scalar condition = lowering.read(lowering.input(0), {});
    const bool holds =
        !condition.reads_memory() && lowering.shapes().prefer(Extent(condition), ShapeContext::Gain::Memory);
    return {lowering.view({}, [&](const Scalars&) { return condition.like(holds); })};
  }
};

}  // namespace

std::optional<int> measured_axis(const Apply& node) {
  const auto* op = dynamic_cast<const ShapeOf*>(&node.op());
  return op != nullptr ? std::optional(op->axis()) : std::nullopt;
}

Variable expected_extent(const Variable& x, int axis) {
  const auto* op = op_as<SpecifyShape>(x);
  if (op == nullptr) return {};
  const auto found = std::ranges::find(op->axes(), axis);
  return found == op->axes().end() ? Variable() : x.node().inputs()[1 + (found - op->axes().begin())];
}

Variable shape(const Operand& x, int axis) {
  const Site site(x, "shape");
  return apply<ShapeOf>({x}, checked_axis(axis, x));
}

Extents shape(const Operand& x) {
  Extents extents;
  for (int axis = 0; axis < x.ndim(); ++axis) extents.push_back(shape(x, axis));
  return extents;
}

Variable size(const Operand& x) {
  const Site site(x, "size");
  if (x.ndim() == 0) return size(expand_dims(x, 0));
  Variable count = shape(x, 0);
  for (int axis = 1; axis < x.ndim(); ++axis) count *= shape(x, axis);
  return count;
}

Variable expect_shape(const Variable& x, const Extents& extents, Failure::Kind kind, std::string_view message) {
  if (std::ssize(extents) != x.ndim()) reject<ShapeError>("{} does not have {} axes", x, extents.size());
  std::vector<int> axes;
  Extents listed;
  for (int axis = 0; axis < x.ndim(); ++axis) {
    if (is_literal(extents[axis]) && *constant_value(extents[axis]) == Tensor(unknown)) continue;
    axes.push_back(axis);
    listed.push_back(extents[axis]);
  }
  return axes.empty() ? x : apply<SpecifyShape>(with_extents(x, listed), std::move(axes), kind, message);
}

Variable expect_extent(const Variable& x, int axis, const Variable& extent, std::string_view message,
                       Failure::Kind kind) {
  Extents extents(std::vector<Variable>(x.ndim(), unknown));
  extents[checked_axis(axis, x)] = extent;
  return expect_shape(x, extents, kind, message);
}

Variable expect_rows(const Variable& x, const Variable& count, std::string_view message) {
  return apply<SpecifyShape>(with_extents(x, count), std::vector{0}, Failure::Kind::Shape, message);
}

Variable specify_shape(const Operand& x, const Extents& extents) {
  const Site site(x, "specify_shape");
  return expect_shape(x, extents, Failure::Kind::Shape, users_message);
}

Variable zeros_like(const Operand& x) {
  const Site site(x, "zeros_like");
  return apply<FillLike>({x}, 0);
}

Variable ones_like(const Operand& x) {
  const Site site(x, "ones_like");
  return apply<FillLike>({x}, 1);
}

Variable preferred(const Variable& condition) { return apply<Preference>({condition}); }

Variable absent_like(const Variable& x) { return apply<FillLike>({x}, -0.0); }

Variable checked_arange(const Variable& count, std::string_view message) {
  // The sum keeps a literal -1 from meaning any extent.
  return expect_extent(arange(as_extent(count)), 0, as_extent(count) + 0, message, Failure::Kind::Value);
}

Variable expect_elements(const Variable& x, int axis, std::string_view message) {
  return expect_extent(x, axis, maximum(shape(x, axis), 1), message, Failure::Kind::Value);
}

Variable swap_first_axes(const Variable& x) {
  std::vector<int> axes = all_axes(x.ndim());
  std::swap(axes[0], axes[1]);
  return transpose(x, axes);
}

Variable positions_along(const Variable& x, int axis) {
  std::vector<int> pattern(x.ndim() - axis, 'x');
  pattern.front() = 0;
  return dimshuffle(apply<Iota>({shape(x, axis)}), pattern);
}

Variable arange(const Operand& stop) {
  const Site site(stop, "arange");
  return is_float(stop.dtype()) ? arange(0, stop) : count_up(maximum(as_extent(stop), 0), Variables(stop));
}

Variable arange(const Operand& start, const Operand& stop, const Operand& step) {
  const Site site(start, "arange");
  std::vector<Variable> bounds{start, stop, step};
  const bool of_floats = std::ranges::any_of(bounds, [](const Variable& x) { return is_float(x.dtype()); });
  const DType dtype = of_floats ? common_dtype(bounds) : DType::Int64;
  for (Variable& bound : bounds) {
    if (bound.ndim() != 0) reject<TypeError>("{} is not a scalar", bound);
    bound = of_floats ? promoted(bound, dtype) : as_extent(bound.dtype() == DType::UInt64 ? exact_int64(bound) : bound);
  }
  const Tensor* known_step = constant_value(step);
  if (known_step != nullptr && known_step->item<double>() == 0) reject<ValueError>("the step is 0");
  return bounds[0] + cast(count_up(count_of_range(bounds[0], bounds[1], bounds[2]), bounds), dtype) * bounds[2];
}

Loaders shape_loaders() {
  const auto load_check = [](Failure::Kind kind, const SavedNode& node) {
    const std::vector<int> axes = checked_axes(node.integers("axes"), node.input(0));
    node.inputs(1 + std::ssize(axes));
    return apply<SpecifyShape>(with_extents(node.input(0), node.inputs_from(1)), axes, kind,
                               lasting_text(node.text("message")));
  };
  const auto load_preferred = [](const SavedNode& node) {
    const Variable& condition = node.only_input();
    SavedNode::require(condition.dtype() == DType::Bool && condition.ndim() == 0, "its input is not a scalar bool");
    return preferred(condition);
  };
  return {{"preferred", load_preferred},
          {"shape", [](const SavedNode& node) { return shape(node.only_input(), node.integer("axis")); }},
          {"specify_shape", std::bind_front(load_check, Failure::Kind::Shape)},
          {"check_mask", std::bind_front(load_check, Failure::Kind::Index)},
          {"check_extents", std::bind_front(load_check, Failure::Kind::Value)},
          {"zeros_like", [](const SavedNode& node) { return zeros_like(node.only_input()); }},
          {"absent_like", [](const SavedNode& node) { return absent_like(node.only_input()); }},
          {"ones_like", [](const SavedNode& node) { return ones_like(node.only_input()); }},
          {"arange", [](const SavedNode& node) { return apply<Iota>({as_extent(node.only_input())}); }}};
}

}  // namespace kroton
