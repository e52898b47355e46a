// Views: ops that keep a tensor's elements and give them new coordinates.

#include <kroton/elementwise.h>

#include <algorithm>
#include <utility>

#include "codegen/ir/analysis.h"
#include "graph/leaves.h"
#include "ops/core/axes.h"
#include "ops/core/loaders.h"
#include "ops/core/primitive.h"
#include "ops/core/reference_helpers.h"

namespace kroton {
namespace {

constexpr int new_axis = 'x';

class DimShuffle final : public Primitive {
 public:
  explicit DimShuffle(std::vector<int> pattern) : pattern_(std::move(pattern)) {}

  std::string_view name() const override { return "dimshuffle"; }
  bool only_moves_elements() const override { return true; }

  Attributes attribute_list() const override {
    std::vector<std::string> items;
    for (const int axis : pattern_) items.push_back(axis == new_axis ? "x" : std::to_string(axis));
    std::vector<int> saved = pattern_;
    std::ranges::replace(saved, new_axis, -1);
    return {{"pattern", saved, fmt::format("pattern=[{}]", join(items))}};
  }

  std::vector<ExtentList> result_shapes(ShapeContext& context) const override {
    const ExtentList source = context.shape(0);
    for (const int axis : other_axes(pattern_, static_cast<int>(source.size()))) {
      context.equal(source[axis], 1, "the axis to be dropped has extent {}, and not {}");
    }
    ExtentList shape;
    for (const int axis : pattern_) shape.push_back(axis == new_axis ? 1 : source[axis]);
    return {shape};
  }

  void evaluate(const Evaluation& evaluation) const override {
    const std::vector<std::int64_t> source = strides_of(evaluation.input(0).shape());
    std::vector<std::int64_t> strides;
    for (const int axis : pattern_) strides.push_back(axis == new_axis ? 0 : source[axis]);
    gather_elements(evaluation.input(0), strided_offsets(evaluation.result().shape(), strides), evaluation.result());
  }

  std::vector<Array> lower(Lowering& lowering) const override {
    const Array& source = lowering.input(0);
    return {lowering.view(lowering.result_shape(), [&](const Scalars& position) {
      Scalars from(source.shape.size(), lowering.pool().integer(0));
      for (std::size_t i = 0; i < pattern_.size(); ++i) {
        if (pattern_[i] != new_axis) from[pattern_[i]] = position[i];
      }
      return lowering.read(source, from);
    })};
  }

  std::vector<Derivative> pull_back(const Pullback& pullback) const override {
    std::vector<int> inverse(pullback.input(0).ndim(), new_axis);
    for (int i = 0; i < std::ssize(pattern_); ++i) {
      if (pattern_[i] != new_axis) inverse[pattern_[i]] = i;
    }
    return {pullback.cotangent().with_value(dimshuffle(pullback.cotangent().value, inverse))};
  }

  std::vector<Batched> batch(const Batching& batching) const override {
    std::vector<int> pattern{0};
    for (const int axis : pattern_) pattern.push_back(axis == new_axis ? axis : axis + 1);
    return {{dimshuffle(batching.inputs[0], pattern)}};
  }

 private:
  std::vector<int> pattern_;
};

/// The source's coordinates, if each source axis splits into consecutive axes of the result. Otherwise nothing, because
/// the coordinates would need a division.
std::optional<Scalars> coordinates_by_splitting(Lowering& lowering, const Scalars& source, const Scalars& shape,
                                                const Scalars& position) {
  Scalars from;
  std::size_t next = 0;
  for (const Scalar extent : source) {
    Scalar covered = lowering.pool().integer(1);
    Scalar coordinate = lowering.pool().integer(0);
    for (; !codegen::same_product(covered, extent); ++next) {
      if (next == shape.size()) return std::nullopt;
      covered = covered * shape[next];
      coordinate = coordinate * shape[next] + position[next];
    }
    from.push_back(coordinate);
  }
  return from;
}

/// The source's coordinates, if the reshape only merges axes with others along which the source is broadcast, as
/// `repeat` and `tile` do. The axis that runs through memory must not be merged, because a division along that axis
/// would keep readers from loading whole vectors.
std::optional<Scalars> coordinates_of_repeats(Lowering& lowering, const Array& source, const Scalars& shape,
                                              const Scalars& position) {
  const Scalars indices = lowering.position_in(source.shape);
  const Scalar element = lowering.read(source, indices);
  if (element.opcode() != codegen::Opcode::Read || element.operands().empty()) return std::nullopt;
  Scalars from(source.shape.size(), lowering.pool().integer(0));
  int next = static_cast<int>(from.size()) - 1;
  for (int axis = static_cast<int>(shape.size()) - 1; axis >= 0; --axis) {
    bool has_source = false;
    for (Scalar covered = lowering.pool().integer(1); !codegen::same_product(covered, shape[axis]); --next) {
      if (next < 0) return std::nullopt;
      const Scalar extent = source.shape[next];
      const Scalar inner = std::exchange(covered, covered * extent);
      if ((indices[next].axes() & element.axes()) == 0) continue;
      const bool is_merged = !codegen::same_product(extent, shape[axis]);
      const bool runs_through_memory = (indices[next].axes() & element.operands().back().axes()) != 0;
      if (std::exchange(has_source, true) || (is_merged && runs_through_memory)) return std::nullopt;
      from[next] = position[axis] / max(inner, 1);
      if (!codegen::same_product(covered, shape[axis])) from[next] = from[next] % max(extent, 1);
    }
  }
  const auto is_unit = [](Scalar extent) { return extent.as_integer() == 1; };
  return std::all_of(source.shape.begin(), source.shape.begin() + next + 1, is_unit) ? std::optional(from)
                                                                                     : std::nullopt;
}

/// Inputs: the tensor, then every extent but the inferred one.
class Reshape final : public Primitive {
 public:
  explicit Reshape(std::optional<int> inferred_axis) : inferred_axis_(inferred_axis) {}

  std::string_view name() const override { return "reshape"; }
  Attributes attribute_list() const override {
    return inferred_axis_ ? Attributes{{"inferred", *inferred_axis_}} : Attributes();
  }
  Use use_of(int input) const override { return input == 0 ? Use::Value : Use::Extent; }
  bool only_moves_elements() const override { return true; }

  std::vector<ExtentList> result_shapes(ShapeContext& context) const override {
    ExtentList shape = context.extents_from(1);
    const Extent total = product(context.shape(0));
    const Extent given = product(shape);
    if (!inferred_axis_) {
      context.equal(total, given, "{} elements do not fill a shape of {}");
      return {shape};
    }
    const Extent rest = total / larger(given, 1);
    const Failure no_fit{Failure::Kind::Shape, "{} elements do not divide into parts of {}", {total, given}};
    context.require(0 < given, no_fit);
    context.require(equals(rest * given, total), no_fit);
    shape.insert(shape.begin() + *inferred_axis_, rest);
    return {shape};
  }

  void evaluate(const Evaluation& evaluation) const override {
    std::ranges::copy(evaluation.input(0).bytes(), evaluation.result().bytes().begin());
  }

  std::vector<Array> lower(Lowering& lowering) const override {
    const Array& source = lowering.input(0);
    const Scalars shape = lowering.result_shape();
    return {lowering.view(shape, [&](const Scalars& position) {
      auto from = coordinates_by_splitting(lowering, source.shape, shape, position);
      if (!from) from = coordinates_of_repeats(lowering, source, shape, position);
      return from ? lowering.read(source, *from)
                  : lowering.read_flat(source, codegen::row_major_offset(lowering.pool(), shape, position));
    })};
  }

  std::vector<Derivative> pull_back(const Pullback& pullback) const override {
    return {pullback.cotangent().with_value(reshape(pullback.cotangent().value, shape(pullback.input(0))))};
  }

  std::vector<Batched> batch(const Batching& batching) const override {
    Extents extents = batching.inputs.subspan(1);
    if (inferred_axis_) {
      // The batch may be empty, so infer the extent from the shape of one member.
      Extents one = shape(batching.inputs[0]);
      one.erase(one.begin());
      const Variable reshaped = apply<Reshape>(with_extents(zeros(one), extents), inferred_axis_);
      extents = shape(reshaped);
    }
    extents.insert(extents.begin(), batching.count);
    return {{reshape(batching.inputs[0], extents)}};
  }

 private:
  std::optional<int> inferred_axis_;
};

/// Inputs: the tensor, then the extents.
class BroadcastTo final : public Primitive {
 public:
  std::string_view name() const override { return "broadcast_to"; }
  Use use_of(int input) const override { return input == 0 ? Use::Value : Use::Extent; }
  bool only_moves_elements() const override { return true; }

  std::vector<ExtentList> result_shapes(ShapeContext& context) const override {
    const ExtentList shape = context.extents_from(1);
    context.broadcast_to(context.shape(0), shape);
    return {shape};
  }

  void evaluate(const Evaluation& evaluation) const override {
    const Tensor& source = evaluation.input(0);
    gather_elements(source, broadcast_offsets(source.shape(), evaluation.result().shape()), evaluation.result());
  }

  std::vector<Array> lower(Lowering& lowering) const override {
    return {lowering.view(lowering.result_shape(), [&](const Scalars& position) {
      return lowering.read_broadcast(lowering.input(0), position);
    })};
  }

  std::vector<Derivative> pull_back(const Pullback& pullback) const override {
    return {sum_to(pullback.cotangent(), shape(pullback.input(0)))};
  }

  std::vector<Batched> batch(const Batching& batching) const override {
    Extents extents = batching.inputs;
    extents.front() = batching.count;
    return {{broadcast_to(batching.aligned(0, batching.node.output().ndim()), extents)}};
  }
};

Variable filled(int value, const Extents& extents, DType dtype) { return broadcast_to(cast(value, dtype), extents); }

/// Repeats the elements along `axis`, `copies` times.
/// [a, b] becomes [a, a, b, b] if `in_place`, and otherwise [a, b, a, b].
Variable replicate(const Variable& x, int axis, const Variable& copies, bool in_place) {
  if (is_literal(copies) && *constant_value(copies) == Tensor(std::int64_t{1})) return x;
  const int added = in_place ? axis + 1 : axis;
  Extents spread = shape(x);
  Extents joined = spread;
  spread.insert(spread.begin() + added, copies);
  joined[axis] = joined[axis] * as_extent(copies);
  return reshape(broadcast_to(expand_dims(x, added), spread), joined);
}

}  // namespace

Variable dimshuffle(const Operand& x, const std::vector<int>& pattern) {
  const Site site(x, "dimshuffle");
  std::vector<int> named = pattern;
  std::erase(named, new_axis);
  named = checked_axes(named, x);
  std::vector<int> checked = pattern;
  auto next = named.begin();
  for (int& axis : checked) {
    if (axis != new_axis) axis = *next++;
  }
  return checked == all_axes(x.ndim()) ? Variable(x) : apply<DimShuffle>({x}, std::move(checked));
}

Variable transpose(const Operand& x) {
  std::vector<int> axes = all_axes(x.ndim());
  std::ranges::reverse(axes);
  return transpose(x, axes);
}

Variable transpose(const Operand& x, const std::vector<int>& axes) {
  const Site site(x, "transpose");
  if (std::ssize(axes) != x.ndim()) reject<ShapeError>("{} is not an order of the axes of {}", list_text(axes), x);
  return dimshuffle(x, checked_axes(axes, x));
}

Variable expand_dims(const Operand& x, int axis) {
  const Site site(x, "expand_dims");
  std::vector<int> pattern = all_axes(x.ndim());
  pattern.insert(pattern.begin() + checked_axis(axis, x.ndim() + 1, x), new_axis);
  return dimshuffle(x, pattern);
}

Variable squeeze(const Operand& x, int axis) {
  const Site site(x, "squeeze");
  return dimshuffle(x, other_axes(checked_axes(axis, x), x.ndim()));
}

Variable reshape(const Operand& x, const Extents& extents) {
  const Site site(x, "reshape");
  std::optional<int> inferred_axis;
  Extents given;
  for (int axis = 0; axis < std::ssize(extents); ++axis) {
    if (!is_literal(extents[axis]) || *constant_value(extents[axis]) != Tensor(std::int64_t{-1})) {
      given.push_back(extents[axis]);
    } else {
      if (inferred_axis) reject<ShapeError>("only one extent of the new shape of {} may be -1", x);
      inferred_axis = axis;
    }
  }
  return apply<Reshape>(with_extents(x, given), inferred_axis);
}

Variable flatten(const Operand& x) {
  const Site site(x, "flatten");
  return x.ndim() == 1 ? Variable(x) : reshape(x, {-1});
}

Variable broadcast_to(const Operand& x, const Extents& extents) {
  const Site site(x, "broadcast_to");
  return extents.empty() && x.ndim() == 0 ? cast(x, x.dtype()) : apply<BroadcastTo>(with_extents(x, extents));
}

Variable tile(const Operand& x, const Extents& reps) {
  const Site site(x, "tile");
  Variable tiled = x;
  while (tiled.ndim() < std::ssize(reps)) tiled = expand_dims(tiled, 0);
  for (int back = 1; back <= std::ssize(reps); ++back) {
    tiled = replicate(tiled, tiled.ndim() - back, reps[reps.size() - back], false);
  }
  return tiled;
}

Variable repeat(const Operand& x, const Variable& repeats, AxisOption option) {
  const Site site(x, "repeat");
  return option.axis ? replicate(x, checked_axis(*option.axis, x), repeats, true)
                     : replicate(flatten(x), 0, repeats, true);
}

Variable zeros(const Extents& extents, std::optional<DType> dtype, Location where) {
  const Site site(where, "zeros");
  return filled(0, extents, dtype ? *dtype : config().floatX);
}

Variable ones(const Extents& extents, std::optional<DType> dtype, Location where) {
  const Site site(where, "ones");
  return filled(1, extents, dtype ? *dtype : config().floatX);
}

Loaders view_loaders() {
  const auto load_dimshuffle = [](const SavedNode& node) {
    std::vector<int> pattern = node.integers("pattern");
    std::ranges::replace(pattern, -1, new_axis);
    return dimshuffle(node.only_input(), pattern);
  };
  const auto load_reshape = [](const SavedNode& node) {
    Extents extents = node.inputs_from(1);
    if (node.has("inferred"))
      extents.insert(extents.begin() + node.integer("inferred", 0, static_cast<int>(extents.size())), -1);
    return reshape(node.input(0), extents);
  };
  return {{"dimshuffle", load_dimshuffle},
          {"reshape", load_reshape},
          {"broadcast_to", [](const SavedNode& node) { return broadcast_to(node.input(0), node.inputs_from(1)); }}};
}

}  // namespace kroton
