#include "ops/conv/convolution.h"

#include <kroton/elementwise.h>
#include <kroton/reductions.h>

#include <algorithm>

#include "ops/core/axes.h"
#include "ops/core/loaders.h"
#include "ops/core/promotion.h"
#include "ops/linalg/contraction.h"
#include "ops/shape/shape_ops.h"

namespace kroton {
namespace {

using enum Convolution::Role;

/// One value for each role: the image, the filter and the output.
template <class T>
using ByRole = std::array<T, 3>;

constexpr ByRole<std::string_view> names_for_images{"conv_transpose2d", "conv2d_filter_gradient", "conv2d"};
/// For three axes, or for uneven padding.
constexpr ByRole<std::string_view> general_names{"conv_transpose", "conv_filter_gradient", "conv"};

/// Computes the tensor of the role that is solved for, from the other two tensors. `extents` is the result's shape. It
/// is left out for the output, whose shape follows from the other two.
Variable convolve(const Convolution& convolution, const ByRole<Variable>& tensors, const Variable& groups,
                  const Extents& extents = {});

/// For each element of a convolution's result, whether it has a term that is present.
Variable find_terms(const Convolution& masked, const ByRole<Variable>& tensors, const Variable& groups,
                    const Variable& result) {
  const Convolution plain{masked.solved, masked.sliding};
  const auto presence = [&](Convolution::Role role) {
    return masked.is_masked[role] ? cast(!is_absent(tensors[role]), result.dtype()) : ones_like(tensors[role]);
  };
  ByRole<Variable> counted;
  Extents extents = shape(result);
  if (masked.solved == Filter || masked.is_masked[Filter]) {
    for (const int input : {0, 1}) counted[masked.role_of(input)] = presence(masked.role_of(input));
    return convolve(plain, counted, groups, masked.solved == Output ? Extents() : extents) > 0;
  }

  // All channels of a group meet the same pixels, so it is enough to count terms for one channel in each group.
  const Convolution::Role source = masked.solved == Output ? Image : Output;
  const auto in_a_group = [&](const Variable& x) { return floor_div(shape(x, 1), maximum(groups, 1)); };
  Extents by_group = shape(tensors[source]);
  by_group[1] = in_a_group(tensors[source]);
  by_group.insert(by_group.begin() + 1, groups);
  counted[source] = sum(reshape(presence(source), by_group), {.axis = 2});
  Extents taps = shape(tensors[Filter]);
  taps[0] = groups;
  taps[1] = 1;
  counted[Filter] = ones(taps, result.dtype());
  extents[1] = groups;
  const Variable counts = convolve(plain, counted, groups, masked.solved == Output ? Extents() : extents);
  return specify_shape(repeat(counts > 0, in_a_group(result), {1}), shape(result));
}

/// `convolve` for tensors that may be masked. If either tensor is masked, the result is too, unless `masks_result` is
/// false.
Derivative convolve(Convolution convolution, const ByRole<Derivative>& operands, const Variable& groups,
                    const Extents& extents, bool masks_result) {
  ByRole<Variable> tensors;
  Masking masking = Masking::None;
  convolution.is_masked = {};
  for (const int input : {0, 1}) {
    const Convolution::Role role = convolution.role_of(input);
    tensors[role] = operands[role].value;
    convolution.is_masked[role] = operands[role].is_masked();
    masking = std::max(masking, operands[role].masking);
  }
  const Variable result = convolution.solved == Output ? specify_shape(convolve(convolution, tensors, groups), extents)
                                                       : convolve(convolution, tensors, groups, extents);
  if (masking == Masking::None || !masks_result) return {result};
  return only_where(find_terms(convolution, tensors, groups, result), {result}, masking);
}

/// Merges the leading batch axis into a member's `axis`. The batch index varies more slowly along the merged axis.
Variable fold_batch(const Variable& batch, int axis) {
  Extents extents = shape(batch);
  extents[axis + 1] = extents.front() * extents[axis + 1];
  extents.erase(extents.begin());
  return reshape(axis == 0 ? batch : swap_first_axes(batch), extents);
}

Variable unfold_batch(const Variable& folded, int axis, const Variable& count, const Variable& extent) {
  Extents extents = shape(folded);
  extents[axis] = extent;
  extents.insert(extents.begin() + axis, count);
  const Variable split = reshape(folded, extents);
  return axis == 0 ? split : swap_first_axes(split);
}

class Convolve final : public Primitive {
 public:
  explicit Convolve(const Convolution& convolution) : convolution_(convolution) {}

  const Convolution& convolution() const { return convolution_; }
  std::string_view name() const override {
    const bool is_general = convolution_.axes() != 2 || !has_symmetric_padding(convolution_.sliding);
    return (is_general ? general_names : names_for_images)[convolution_.solved];
  }

  Attributes attribute_list() const override {
    const Geometry& geometry = convolution_.sliding;
    Attributes list{{"stride", list_of(geometry, &Sliding::stride)}, {"padding", list_of(geometry, &Sliding::padding)}};
    if (!has_symmetric_padding(geometry)) list.push_back({"padding_after", list_of(geometry, &Sliding::padding_after)});
    list.insert(list.end(), {{"dilation", list_of(geometry, &Sliding::dilation)},
                             {"masked_left", is_masked(0)},
                             {"masked_right", is_masked(1)}});
    return list;
  }

  Use use_of(int input) const override { return input < Convolution::groups_input ? Use::Value : Use::Extent; }
  Masking masking() const override { return is_masked(0) || is_masked(1) ? Masking::Lasting : Masking::None; }
  Linearity linearity(int input) const override {
    return input < Convolution::groups_input ? Linearity::Factor : Linearity::None;
  }

  std::vector<ExtentList> result_shapes(ShapeContext& context) const override {
    ByRole<ExtentList> shapes;
    for (const int input : {0, 1}) shapes[convolution_.role_of(input)] = context.shape(input);
    for (int input = Convolution::groups_input + 1; input < context.input_count(); ++input) {
      const Extent& extent = shapes[convolution_.solved].emplace_back(context.value(input));
      context.require(0 <= extent, {Failure::Kind::Shape, "the padding would leave an extent of {}", {extent}});
    }
    const ExtentList output = output_shape(context, shapes[Image], shapes[Filter]);
    if (convolution_.solved == Output) return {output};
    for (std::size_t axis = 0; axis < output.size(); ++axis) {
      context.equal(shapes[Output][axis], output[axis],
                    axis == 1 ? "the input has {} channels, but the filter takes {}"
                              : "the convolution's output has the extent {}, and not {}");
    }
    return {shapes[convolution_.solved]};
  }

  void evaluate(const Evaluation& evaluation) const override { evaluate_convolution(convolution_, evaluation); }
  std::vector<Array> lower(Lowering& lowering) const override { return {lower_convolution(convolution_, lowering)}; }

  std::vector<Derivative> pull_back(const Pullback& pullback) const override {
    ByRole<Derivative> operands = operands_of(pullback.node);
    operands[convolution_.solved] = pullback.cotangent();
    const auto gradient = [&](int input) {
      if (!pullback.wanted[input]) return Derivative();
      return convolve({convolution_.role_of(input), convolution_.sliding}, operands,
                      pullback.input(Convolution::groups_input), shape(pullback.input(input)),
                      pullback.meets_slope[input]);
    };
    return {gradient(0), gradient(1)};
  }

  std::vector<Derivative> push_forward(const Pushforward& pushforward) const override {
    Derivative total;
    for (const int input : {0, 1}) {
      const Derivative& tangent = pushforward.tangents[input];
      if (!tangent.defined()) continue;
      ByRole<Derivative> operands = operands_of(pushforward.node);
      operands[convolution_.role_of(input)] =
          is_masked(input) ? only_where(!is_absent(pushforward.input(input)), tangent) : tangent;
      total = total + convolve(convolution_, operands, pushforward.input(Convolution::groups_input),
                               shape(pushforward.node.output()), true);
    }
    return {total};
  }

  /// If all members use the same filter, the batch becomes more images. Otherwise it becomes more groups.
  std::vector<Batched> batch(const Batching& batching) const override {
    const Convolution::Role solved = convolution_.solved;
    const bool has_one_filter = solved != Filter && !batching.is_batched[convolution_.input_of(Filter)];
    const auto axis_of = [&](Convolution::Role role) { return has_one_filter || role == Filter ? 0 : 1; };

    ByRole<Variable> tensors;
    for (const int input : {0, 1}) {
      const Convolution::Role role = convolution_.role_of(input);
      const bool stays = has_one_filter && role == Filter;
      tensors[role] = stays ? batching.inputs[input] : fold_batch(batching.spread(input), axis_of(role));
    }
    Variable groups = batching.inputs[Convolution::groups_input];
    if (!has_one_filter) groups = groups * batching.count;

    const int axis = axis_of(solved);
    Extents extents = batching.inputs.subspan(Convolution::groups_input + 1);
    const Variable extent =
        solved == Output ? shape(batching.inputs[has_one_filter ? Image : Filter], 1) : extents[axis];
    if (solved != Output) extents[axis] = batching.count * extent;
    return {{unfold_batch(convolve(convolution_, tensors, groups, extents), axis, batching.count, extent)}};
  }

 private:
  bool is_masked(int input) const { return convolution_.is_masked[convolution_.role_of(input)]; }

  ByRole<Derivative> operands_of(const Apply& node) const {
    ByRole<Derivative> operands;
    for (const int input : {0, 1})
      operands[convolution_.role_of(input)] = {node.inputs()[input],
                                               is_masked(input) ? Masking::Lasting : Masking::None};
    return operands;
  }

  ExtentList output_shape(ShapeContext& context, const ExtentList& image, const ExtentList& filter) const {
    const Extent groups = context.value(Convolution::groups_input);
    // An empty batch of filters has no groups.
    context.require(equals(filter[0] / larger(groups, 1) * groups, filter[0]),
                    {Failure::Kind::Shape, "{} filters do not divide into {} groups", {filter[0], groups}});
    context.equal(image[1], filter[1] * groups,
                  groups.constant() == 1 ? "the input has {} channels, but the filter takes {}"
                                         : "the input has {} channels, but the filter's groups take {} in all");
    ExtentList shape{image[0], filter[0]};
    for (const Sliding& sliding : convolution_.sliding)
      shape.push_back(sliding.places(context, image[shape.size()], filter[shape.size()]));
    return shape;
  }

  Convolution convolution_;
};

Variable convolve(const Convolution& convolution, const ByRole<Variable>& tensors, const Variable& groups,
                  const Extents& extents) {
  std::vector<Variable> inputs = promoted({tensors[convolution.role_of(0)], tensors[convolution.role_of(1)]});
  for (Variable& input : inputs) input = float_or_float64(input);
  inputs.push_back(as_extent(groups));
  for (const Variable& extent : extents) inputs.push_back(as_extent(extent));
  return apply<Convolve>(std::move(inputs), convolution);
}

void require_rank(int rank, const Variable& operand, std::string_view axes) {
  if (operand.ndim() != rank) reject<ShapeError>("{} must have {} axes: {}", operand, rank, axes);
}

/// Checks the operands' ranks and the options. A signal's geometry is that of an image of one row.
Geometry checked_geometry(const Variable& x, const Variable& filter, const ConvOptions& options) {
  const int axes = spatial_axes_of(x);
  require_rank(x.ndim(), filter, "two for the channels, and one for each spatial axis of the input");
  for_each_axis(options.groups, 1, 1, "number of groups");
  Geometry geometry = geometry_of(options, axes);
  if (axes == 1) geometry.emplace(geometry.begin());
  return geometry;
}

Variable as_images(const Variable& x) { return x.ndim() == 3 ? expand_dims(x, 2) : x; }
Variable with_rank_of(const Variable& x, const Variable& images) { return x.ndim() == 3 ? squeeze(images, 2) : images; }

template <class AnyShape>
AnyShape transposed_shape(const AnyShape& x, const AnyShape& filter, const Geometry& geometry, int groups,
                          const std::vector<int>& added) {
  AnyShape shape{x[0], filter[1] * groups};
  for (const Sliding& sliding : geometry) {
    const std::size_t axis = shape.size();
    const std::int64_t edges = added[axis - 2] - sliding.padding - sliding.padding_after;
    shape.push_back((x[axis] - 1) * sliding.stride + (filter[axis] - 1) * sliding.dilation + (edges + 1));
  }
  return shape;
}

Variable load_convolution(Convolution::Role solved, const SavedNode& node) {
  const int rank = node.input(0).ndim();
  SavedNode::require(rank == 4 || rank == 5, "an input has neither 4 nor 5 axes");
  const Sizes after = node.has("padding_after") ? node.integers("padding_after") : std::vector<int>();
  Convolution convolution{
      solved,
      geometry_of({node.integers("stride"), node.integers("padding"), after, node.integers("dilation")}, rank - 2)};
  const Variables& inputs = node.inputs(Convolution::groups_input + 1 + (solved == Output ? 0 : rank));
  ByRole<Variable> tensors;
  for (const int input : {0, 1}) {
    SavedNode::require(inputs[input].ndim() == rank, "its inputs differ in rank");
    const Convolution::Role role = convolution.role_of(input);
    tensors[role] = node.flag("absorbing") ? with_zeros_absent(inputs[input]) : inputs[input];
    convolution.is_masked[role] = node.flag("absorbing") || node.flag(input == 0 ? "masked_left" : "masked_right");
  }
  return convolve(convolution, tensors, inputs[Convolution::groups_input],
                  node.inputs_from(Convolution::groups_input + 1));
}

}  // namespace

const Convolution* as_convolution(const Apply& node) {
  const auto* op = dynamic_cast<const Convolve*>(&node.op());
  return op != nullptr ? &op->convolution() : nullptr;
}

Variable conv(const Operand& x, const Operand& filter, const ConvOptions& options) {
  const Site site(x, "conv");
  const Geometry geometry = checked_geometry(x, filter, options);
  return with_rank_of(x, convolve({Output, geometry}, {as_images(x), as_images(filter)}, options.groups));
}

Variable conv_transpose(const Operand& x, const Operand& filter, const ConvTransposeOptions& options) {
  const Site site(x, "conv_transpose");
  const Geometry geometry = checked_geometry(
      x, filter, {options.stride, options.padding, options.padding_after, options.dilation, options.groups});
  std::vector<int> added = for_each_axis(options.output_padding, x.ndim() - 2, 0, "output padding");
  if (x.ndim() == 3) added.insert(added.begin(), 0);
  if (!std::ranges::equal(added, geometry, std::less(), {}, &Sliding::stride)) {
    reject<ValueError>("the output padding {} must be less than the stride {}", list_text(options.output_padding),
                       list_text(options.stride));
  }

  // Extents that the types already know go in as constants, so that the result's type knows them too.
  const Variable images = as_images(x);
  const Variable filters = as_images(filter);
  Extents extents = transposed_shape(shape(images), shape(filters), geometry, options.groups, added);
  const ExtentList known = transposed_shape(to_extents(images.type().shape), to_extents(filters.type().shape), geometry,
                                            options.groups, added);
  for (std::size_t axis = 0; axis < known.size(); ++axis) {
    if (const auto constant = known[axis].constant()) extents[axis] = *constant;
  }
  return with_rank_of(x, convolve({Image, geometry}, {Variable(), filters, images}, options.groups, extents));
}

Variable conv1d(const Operand& x, const Operand& filter, const Conv1dOptions& options) {
  const Site site(x, "conv1d");
  require_rank(3, x, "batch, channel, position");
  require_rank(3, filter, "output channel, input channel, position");
  return conv(x, filter, {options.stride, options.padding, {}, options.dilation, options.groups});
}

Variable conv2d(const Operand& x, const Operand& filter, const Conv2dOptions& options) {
  const Site site(x, "conv2d");
  require_rank(4, x, "batch, channel, row, column");
  require_rank(4, filter, "output channel, input channel, row, column");
  return conv(x, filter, {options.stride, options.padding, {}, options.dilation, options.groups});
}

Variable conv3d(const Operand& x, const Operand& filter, const ConvOptions& options) {
  const Site site(x, "conv3d");
  require_rank(5, x, "batch, channel, depth, row, column");
  return conv(x, filter, options);
}

Variable conv_transpose2d(const Operand& x, const Operand& filter, const ConvTranspose2dOptions& options) {
  const Site site(x, "conv_transpose2d");
  require_rank(4, x, "batch, channel, row, column");
  require_rank(4, filter, "input channel, output channel, row, column");
  return conv_transpose(
      x, filter, {options.stride, options.padding, {}, options.dilation, options.groups, options.output_padding});
}

Loaders convolution_loaders() {
  Loaders loaders;
  for (const Convolution::Role role : {Image, Filter, Output})
    loaders[names_for_images[role]] = loaders[general_names[role]] = std::bind_front(load_convolution, role);
  return loaders;
}

}  // namespace kroton
