#include "ops/shape/pad.h"

#include <kroton/convolution.h>
#include <kroton/elementwise.h>
#include <kroton/indexing.h>

#include <algorithm>
#include <charconv>

#include "graph/leaves.h"
#include "ops/core/axes.h"
#include "ops/core/loaders.h"
#include "ops/core/primitive.h"
#include "ops/core/reference_helpers.h"
#include "ops/index/subtensor.h"
#include "ops/shape/shape_ops.h"

namespace kroton {
namespace {

/// Inputs: the tensor, then the margins before and after each of its axes in turn.
class Pad final : public Primitive {
 public:
  explicit Pad(double value) : value_(value) {}

  std::string_view name() const override { return "pad"; }
  Attributes attribute_list() const override { return {{"value", fmt::format("{}", value_)}}; }
  Use use_of(int input) const override { return input == 0 ? Use::Value : Use::Extent; }
  Linearity linearity(int input) const override {
    return input == 0 && value_ == 0 ? Linearity::Term : Linearity::None;
  }

  std::vector<ExtentList> result_shapes(ShapeContext& context) const override {
    ExtentList shape = context.shape(0);
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      for (const int input : {before(axis), after(axis)}) {
        const Extent width = context.value(input);
        context.require(0 <= width, {Failure::Kind::Value, "the width {} is negative", {width}});
        context.require(width <= max_elements, {Failure::Kind::Shape, "the width {} is over 2^48", {width}});
        shape[axis] = shape[axis] + width;
      }
      shape[axis] = context.settle(shape[axis]);
    }
    return {shape};
  }

  void evaluate(const Evaluation& evaluation) const override {
    Tensor& result = evaluation.result();
    result = Tensor::full(result.shape(), fill(result.dtype()));
    const std::vector<std::int64_t> strides = strides_of(result.shape());
    std::int64_t corner = 0;
    for (int axis = 0; axis < result.ndim(); ++axis) {
      corner += evaluation.shapes.value(before(axis)).constant().value() * strides[axis];
    }
    Offsets offsets = strided_offsets(evaluation.input(0).shape(), strides);
    for (std::int64_t& offset : offsets) offset += corner;
    scatter_elements(evaluation.input(0), offsets, result);
  }

  std::vector<Array> lower(Lowering& lowering) const override {
    const Array& source = lowering.input(0);
    ExtentList leading;
    ExtentList trailing;
    for (int axis = 0; axis < std::ssize(source.shape); ++axis) {
      leading.push_back(lowering.shapes().value(before(axis)));
      trailing.push_back(lowering.shapes().value(after(axis)));
    }
    const Scalar value = visit_dtype(
        source.dtype, [&]<class T>(T) { return lowering.pool().constant(source.dtype, fill(source.dtype).item<T>()); });
    return {lower_pad(lowering, source, lowering.to_scalars(leading), lowering.to_scalars(trailing), value)};
  }

  std::vector<Derivative> pull_back(const Pullback& pullback) const override {
    const Extents extents = shape(pullback.input(0));
    std::vector<Index> middle;
    for (int axis = 0; axis < std::ssize(extents); ++axis) {
      const Variable& start = pullback.input(before(axis));
      middle.emplace_back(slice(start, start + extents[axis]));
    }
    return {pullback.cotangent().with_value(specify_shape(subtensor(pullback.cotangent().value, middle), extents))};
  }

  std::vector<Derivative> push_forward(const Pushforward& pushforward) const override {
    const Derivative& tangent = pushforward.tangent();
    std::vector<Variable> inputs = pushforward.node.inputs();
    inputs.front() = tangent.value;
    return {tangent.with_value(apply<Pad>(std::move(inputs), tangent.is_masked() ? -0.0 : 0.0))};
  }

  std::vector<Batched> batch(const Batching& batching) const override {
    Variables inputs = batching.inputs;
    inputs.insert(inputs.begin() + before(0), 2, as_extent(0));
    return {{apply<Pad>(std::move(inputs), value_)}};
  }

 private:
  static int before(int axis) { return 1 + 2 * axis; }
  static int after(int axis) { return 2 + 2 * axis; }
  Tensor fill(DType dtype) const { return Tensor(value_).astype(dtype); }

  double value_;
};

/// For one axis, the positions in the source that the padded tensor's elements are copied from.
struct CopiedMargins {
  CopiedMargins(const Variable& x, int own_axis, const PadWidth& width, PadMode mode) : axis(own_axis) {
    const Variable leading = checked_arange(width.before, "the least width is {}, and {} is under that");
    const Variable trailing = checked_arange(width.after, "the least width is {}, and {} is under that");
    const Variable is_widened = shape(leading, 0) + shape(trailing, 0) > 0;
    source = expect_extent(x, axis, maximum(shape(x, axis), is_widened),
                           "an axis has {} elements, and needs {} to copy from", Failure::Kind::Value);
    const Variable length = maximum(shape(source, axis), 1);
    const auto folded = [&](const Variable& positions) {
      if (mode == PadMode::Edge) return clip(positions, 0, length - 1);
      if (mode == PadMode::Wrap) return positions % length;
      const Variable period = maximum(2 * (length - 1), 1);
      return minimum(positions % period, period - positions % period);
    };
    before = folded(leading - shape(leading, 0));
    after = folded(trailing + length);
    all = concatenate({before, arange(shape(source, axis)), after});
  }

  int axis;
  Variable source;
  Variable before;
  Variable after;
  Variable all;
};

/// Each margin is gathered from the source itself, with its corners. So the bulk is copied only once.
Variable with_copied_margins(const Variable& source, std::span<const CopiedMargins> axes) {
  if (axes.empty()) return source;
  const CopiedMargins& first = axes.front();
  const auto margin = [&](const Variable& positions) {
    Variable gathered = index_along(source, first.axis, positions);
    for (const CopiedMargins& later : axes.subspan(1)) gathered = index_along(gathered, later.axis, later.all);
    return gathered;
  };
  return concatenate({margin(first.before), with_copied_margins(source, axes.subspan(1)), margin(first.after)},
                     {first.axis});
}

bool is_literal_zero(const Variable& width) {
  const Tensor* const value = irreplaceable_value(width);
  return value != nullptr && value->item<double>() == 0;
}

}  // namespace

Array lower_pad(Lowering& lowering, const Array& source, const Scalars& before, const Scalars& after, Scalar fill) {
  Scalars shape;
  for (std::size_t axis = 0; axis < before.size(); ++axis) {
    shape.push_back(source.shape[axis] + before[axis] + after[axis]);
  }
  if (std::ranges::equal(shape, source.shape, [](Scalar a, Scalar b) { return a.is(b); })) return source;

  // `corner` and `extents` describe the box that is still to be written. The margins are cut from it one axis at a
  // time.
  Scalars corner(shape.size(), lowering.pool().integer(0));
  Scalars extents = shape;
  std::vector<Lowering::Piece> pieces;
  const auto add = [&](Lowering::Piece piece) {
    for (std::size_t axis = 0; axis < corner.size(); ++axis) piece.position[axis] = piece.position[axis] + corner[axis];
    if (std::ranges::none_of(piece.domain, [](Scalar extent) { return extent.as_integer() == 0; }))
      pieces.push_back(std::move(piece));
  };
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    extents[axis] = before[axis];
    add({extents, lowering.position_in(extents), fill});
    corner[axis] = before[axis] + source.shape[axis];
    extents[axis] = after[axis];
    add({extents, lowering.position_in(extents), fill});
    corner[axis] = before[axis];
    extents[axis] = source.shape[axis];
  }
  std::ranges::for_each(lowering.pieces_of(source), add);
  return lowering.assemble(shape, source.dtype, std::move(pieces));
}

Variable pad(const Operand& x, const std::vector<PadWidth>& widths, PadOptions options) {
  const Site site(x, "pad");
  if (widths.size() != 1 && std::ssize(widths) != x.ndim()) {
    reject<ShapeError>("{} takes a pair of widths for each axis or one for all, not {}", x, widths.size());
  }
  if (options.mode != PadMode::Constant && options.value != 0)
    reject<ValueError>("only PadMode::Constant takes a value");
  Extents margins;
  Variable source = x;
  std::vector<CopiedMargins> copied;
  for (int axis = 0; axis < x.ndim(); ++axis) {
    const PadWidth& width = widths[widths.size() == 1 ? 0 : axis];
    margins.insert(margins.end(), {width.before, width.after});
    if (options.mode != PadMode::Constant && !(is_literal_zero(width.before) && is_literal_zero(width.after)))
      source = copied.emplace_back(source, axis, width, options.mode).source;
  }
  return options.mode == PadMode::Constant ? apply<Pad>(with_extents(x, margins), options.value)
                                           : with_copied_margins(source, copied);
}

Loaders pad_loaders() {
  const auto load = [](const SavedNode& node) {
    const std::string& text = node.text("value");
    double value = 0;
    SavedNode::require(std::from_chars(text.data(), text.data() + text.size(), value).ec == std::errc(),
                       "its value is no number");
    node.inputs(1 + 2 * node.input(0).ndim());
    return apply<Pad>(with_extents(node.input(0), node.inputs_from(1)), value);
  };
  return {{"pad", load}};
}

}  // namespace kroton
