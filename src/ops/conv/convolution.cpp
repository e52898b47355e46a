#include "ops/conv/convolution.h"

#include <kroton/elementwise.h>
#include <kroton/reductions.h>

#include <algorithm>

#include "ops/core/axes.h"
#include "ops/core/loaders.h"
#include "ops/core/promotion.h"
#include "ops/linalg/contraction.h"

namespace kroton {
namespace {

using enum Convolution::Role;

/// One value for each role: the image, the filter and the output.
template <class T>
using ByRole = std::array<T, 3>;

constexpr ByRole<std::string_view> op_names{"conv_transpose2d", "conv2d_filter_gradient", "conv2d"};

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
  counted[Filter] = ones({groups, 1, shape(tensors[Filter], 2), shape(tensors[Filter], 3)}, result.dtype());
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
  return reshape(axis == 0 ? batch : transpose(batch, {1, 0, 2, 3, 4}), extents);
}

Variable unfold_batch(const Variable& folded, int axis, const Variable& count, const Variable& extent) {
  Extents extents = shape(folded);
  extents[axis] = extent;
  extents.insert(extents.begin() + axis, count);
  const Variable split = reshape(folded, extents);
  return axis == 0 ? split : transpose(split, {1, 0, 2, 3, 4});
}

class Convolve final : public Primitive {
 public:
  explicit Convolve(const Convolution& convolution) : convolution_(convolution) {}

  const Convolution& convolution() const { return convolution_; }
  std::string_view name() const override { return op_names[convolution_.solved]; }

  Attributes attribute_list() const override {
    const auto both = [&](std::int64_t Sliding::* member) {
      return std::vector{static_cast<int>(convolution_.sliding[0].*member),
                         static_cast<int>(convolution_.sliding[1].*member)};
    };
    return {{"stride", both(&Sliding::stride)},
            {"padding", both(&Sliding::padding)},
            {"dilation", both(&Sliding::dilation)},
            {"masked_left", is_masked(0)},
            {"masked_right", is_masked(1)}};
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
    for (const int axis : {0, 1, 2, 3}) {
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
    const auto& [rows, columns] = convolution_.sliding;
    return {image[0], filter[0], rows.places(context, image[2], filter[2]),
            columns.places(context, image[3], filter[3])};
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

std::array<Sliding, 2> checked_sliding(const Conv2dOptions& options) {
  require_at_least(1, options.stride, "stride");
  require_at_least(0, options.padding, "padding");
  require_at_least(1, options.dilation, "dilation");
  require_at_least(1, options.groups, "number of groups");
  const auto along = [&](int axis) {
    return Sliding{options.stride[axis], options.padding[axis], options.dilation[axis]};
  };
  return {along(0), along(1)};
}

template <class AnyShape>
AnyShape transposed_shape(const AnyShape& x, const AnyShape& filter, const ConvTranspose2dOptions& options) {
  const auto along = [&](int axis) {
    const std::int64_t edges = options.output_padding[axis] - 2 * std::int64_t{options.padding[axis]};
    return (x[axis + 2] - 1) * options.stride[axis] + (filter[axis + 2] - 1) * options.dilation[axis] + (edges + 1);
  };
  return {x[0], filter[1] * options.groups, along(0), along(1)};
}

Variable load_convolution(Convolution::Role solved, const SavedNode& node) {
  Convolution convolution{solved,
                          checked_sliding({node.pair("stride", 1), node.pair("padding", 0), node.pair("dilation", 1)})};
  const Variables& inputs = node.inputs(Convolution::groups_input + (solved == Output ? 1 : 5));
  ByRole<Variable> tensors;
  for (const int input : {0, 1}) {
    SavedNode::require(inputs[input].ndim() == 4, "an input does not have 4 axes");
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

Variable conv2d(const Operand& x, const Operand& filter, const Conv2dOptions& options) {
  const Site site(x, "conv2d");
  require_rank(4, x, "batch, channel, row, column");
  require_rank(4, filter, "output channel, input channel, row, column");
  return convolve({Output, checked_sliding(options)}, {x, filter}, options.groups);
}

Variable conv1d(const Operand& x, const Operand& filter, const Conv1dOptions& options) {
  const Site site(x, "conv1d");
  require_rank(3, x, "batch, channel, position");
  require_rank(3, filter, "output channel, input channel, position");
  const Conv2dOptions on_one_row{{1, options.stride}, {0, options.padding}, {1, options.dilation}, options.groups};
  return squeeze(conv2d(expand_dims(x, 2), expand_dims(filter, 2), on_one_row), 2);
}

Variable conv_transpose2d(const Operand& x, const Operand& filter, const ConvTranspose2dOptions& options) {
  const Site site(x, "conv_transpose2d");
  require_rank(4, x, "batch, channel, row, column");
  require_rank(4, filter, "input channel, output channel, row, column");
  const auto sliding = checked_sliding({options.stride, options.padding, options.dilation, options.groups});
  require_at_least(0, options.output_padding, "output padding");

  for (const int axis : {0, 1}) {
    if (options.output_padding[axis] < options.stride[axis]) continue;
    reject<ValueError>("the output padding {} must be less than the stride {}", list_text(options.output_padding),
                       list_text(options.stride));
  }

  // Extents that the types already know go in as constants, so that the result's type knows them too.
  Extents extents = transposed_shape(shape(x), shape(filter), options);
  const ExtentList known = transposed_shape(to_extents(x.type().shape), to_extents(filter.type().shape), options);
  for (const int axis : {0, 1, 2, 3}) {
    if (const auto constant = known[axis].constant()) extents[axis] = *constant;
  }
  return convolve({Image, sliding}, {Variable(), filter, x}, options.groups, extents);
}

Loaders convolution_loaders() {
  Loaders loaders;
  for (const Convolution::Role role : {Image, Filter, Output})
    loaders[op_names[role]] = std::bind_front(load_convolution, role);
  return loaders;
}

}  // namespace kroton
