// `concatenate` and `stack`, which join tensors along an axis.

#include <kroton/elementwise.h>
#include <kroton/indexing.h>

#include "ops/core/axes.h"
#include "ops/core/loaders.h"
#include "ops/core/primitive.h"
#include "ops/core/promotion.h"
#include "ops/core/reference_helpers.h"
#include "ops/core/stencil.h"

namespace kroton {
namespace {

class Concatenate final : public Primitive {
 public:
  explicit Concatenate(int axis) : axis_(axis) {}

  std::string_view name() const override { return "concatenate"; }
  Attributes attribute_list() const override { return {{"axis", axis_}}; }
  Linearity linearity(int /*input*/) const override { return Linearity::Term; }

  std::vector<ExtentList> result_shapes(ShapeContext& context) const override {
    ExtentList shape = context.shape(0);
    for (int input = 1; input < context.input_count(); ++input) {
      const ExtentList part = context.shape(input);
      // A sum of 1024 extents that are within the limit cannot overflow, so checking this often is enough.
      if (input % 1024 == 0) context.require_within_limit(shape, "the result would have over 2^48 elements");
      for (int axis = 0; axis < std::ssize(shape); ++axis) {
        shape[axis] = axis == axis_ ? context.settle(shape[axis] + part[axis])
                                    : context.equal(shape[axis], part[axis], "the parts have the extents {} and {}");
      }
    }
    return {shape};
  }

  void evaluate(const Evaluation& evaluation) const override {
    const std::vector<std::int64_t> strides = strides_of(evaluation.result().shape());
    std::int64_t start = 0;
    for (const Tensor* part : evaluation.inputs) {
      Offsets offsets = strided_offsets(part->shape(), strides);
      for (std::int64_t& offset : offsets) offset += start * strides[axis_];
      scatter_elements(*part, offsets, evaluation.result());
      start += part->shape()[axis_];
    }
  }

  std::vector<Array> lower(Lowering& lowering) const override {
    std::vector<Array> parts;
    for (int input = 0; input < lowering.shapes().input_count(); ++input) {
      if (lowering.input(input).shape[axis_].as_integer() != 0) parts.push_back(lowering.input(input));
    }
    if (parts.size() == 1)
      return {
          lowering.view(lowering.result_shape(), [&](const Scalars& at) { return lowering.read(parts.front(), at); })};
    if (interleaves(lowering, parts)) return {interleaved(lowering, parts)};
    if (adds_margins(lowering, parts)) return {by_choice(lowering, parts)};

    std::vector<Lowering::Piece> pieces;
    Extent start = 0;
    for (const Array& part : parts) {
      Scalars position = lowering.position_in(part.shape);
      const Scalar value = lowering.read(part, position);
      position[axis_] = position[axis_] + start.in(lowering.pool());
      pieces.push_back({part.shape, position, value});
      start = lowering.shapes().settle(start + Extent(part.shape[axis_]));
    }
    return {lowering.assemble(lowering.result_shape(), lowering.input(0).dtype, std::move(pieces))};
  }

  std::vector<Derivative> pull_back(const Pullback& pullback) const override {
    const Derivative& cotangent = pullback.cotangent();
    std::vector<Derivative> gradients;
    std::vector<Index> items(axis_ + 1, slice());
    Variable start = 0;
    for (const Variable& part : pullback.node.inputs()) {
      const Variable stop = start + shape(part, axis_);
      items.back() = slice(start, stop);
      // The slice's bounds may be data-dependent even if the part's own extent is not, so restore the part's shape.
      gradients.push_back(cotangent.with_value(specify_shape(subtensor(cotangent.value, items), shape(part))));
      start = stop;
    }
    return gradients;
  }

  std::vector<Batched> batch(const Batching& batching) const override {
    Variables parts;
    for (int i = 0; i < std::ssize(batching.inputs); ++i) parts.push_back(batching.spread(i));
    return {{concatenate(parts, {axis_ + 1})}};
  }

 private:
  /// Whether the result has many short rows, so that each part alone would be stored an element at a time.
  bool interleaves(Lowering& lowering, std::span<const Array> parts) const {
    constexpr std::int64_t max_width = 8;
    constexpr std::int64_t min_rows = 128;
    const Scalars shape = lowering.result_shape();
    const auto has_fixed_width = [&](const Array& part) { return part.shape[axis_].is_constant(); };
    if (parts.empty() || axis_ == 0 || axis_ + 1 != std::ssize(shape) || !std::ranges::all_of(parts, has_fixed_width))
      return false;
    return shape.back().as_integer() <= max_width && lowering.estimate(shape[axis_ - 1]) >= min_rows;
  }

  Array interleaved(Lowering& lowering, std::span<const Array> parts) const {
    return lowering.define(lowering.result_shape(), [&](const Scalars& at) {
      Scalar element;
      std::int64_t start = 0;
      for (const Array& part : parts) {
        for (std::int64_t column = 0; column < part.shape[axis_].as_integer(); ++column, ++start) {
          Scalars from = at;
          from[axis_] = at[axis_].like(column);
          const Scalar own = lowering.read(part, from);
          element = element.defined() ? select(at[axis_] == start, own, element) : own;
        }
      }
      return element;
    });
  }

  /// Whether one part is most of a large result, and would have to be copied there, as in a rotation of an array.
  bool adds_margins(Lowering& lowering, std::span<const Array> parts) const {
    constexpr std::size_t max_parts = 3;
    const auto is_bulk = [&](const Array& part) {
      return part.shape[axis_].as_integer().value_or(max_margin_width + 1) > max_margin_width;
    };
    if (parts.size() > max_parts || std::ranges::count_if(parts, is_bulk) != 1) return false;
    const Array& bulk = *std::ranges::find_if(parts, is_bulk);
    if (!suits_stencil_formulas(lowering, bulk.dtype) || lowering.is_formula(bulk) || lowering.leads_layout(bulk) ||
        lowering.estimate(bulk.shape[axis_]) < min_stencil_extent)
      return false;
    const Extent elements = product(ExtentList(bulk.shape.begin(), bulk.shape.end()));
    // An element of a margin reads the first of the bulk, so there must be one.
    return lowering.estimate(elements.in(lowering.pool())) >= min_stencil_elements &&
           lowering.shapes().rely_on(0 < Extent(bulk.shape[axis_]));
  }

  Array by_choice(Lowering& lowering, std::span<const Array> parts) const {
    return lowering.define(lowering.result_shape(), [&](const Scalars& at) {
      Scalar element;
      Scalar position = at[axis_];
      for (const Array& part : parts) {
        const Scalar is_inside = cast(position, DType::UInt64) < cast(part.shape[axis_], DType::UInt64);
        Scalars from = at;
        from[axis_] = select(is_inside, position, 0);
        element = element.defined() ? select(is_inside, lowering.read(part, from), element) : lowering.read(part, from);
        position = position - part.shape[axis_];
      }
      return element;
    });
  }

  int axis_;
};

void check_parts(const Variables& parts) {
  if (parts.empty()) reject<ValueError>("there is nothing to join");
  for (const Variable& part : parts) {
    if (part.ndim() != parts.front().ndim()) reject<ShapeError>("{} and {} differ in rank", parts.front(), part);
  }
}

}  // namespace

Variable concatenate(const Variables& parts, AxisOption option, Location where) {
  const Site site(where, "concatenate");
  check_parts(parts);
  return apply<Concatenate>(promoted(parts), checked_axis(option.axis.value_or(0), parts.front()));
}

Variable stack(const Variables& parts, AxisOption option, Location where) {
  const Site site(where, "stack");
  check_parts(parts);
  std::vector<Variable> layers = promoted(parts);
  for (Variable& layer : layers) layer = expand_dims(layer, option.axis.value_or(0));
  return concatenate(layers, option);
}

Loaders concatenate_loaders() {
  return {
      {"concatenate", [](const SavedNode& node) { return concatenate(node.inputs_from(0), {node.integer("axis")}); }}};
}

}  // namespace kroton
