// Pooling is a reduction of `windows`, a view whose adjoint is `overlap_add`.

#include "ops/conv/pooling.h"

#include <kroton/elementwise.h>

#include <limits>

#include "codegen/ir/analysis.h"
#include "ops/conv/sliding.h"
#include "ops/core/axes.h"
#include "ops/core/loaders.h"
#include "ops/core/primitive.h"
#include "ops/core/reference_helpers.h"
#include "ops/core/sum_over.h"
#include "ops/reduce/reduce.h"
#include "ops/shape/pad.h"

namespace kroton {
namespace {

/// The base of the view and of its adjoint. Images are (..., row, column), and their windows are (..., row of windows,
/// column of windows, row in the window, column in the window).
class WindowOp : public Primitive {
 public:
  explicit WindowOp(const Pool2dOptions& options) : options_(options) {}

  Attributes attribute_list() const override {
    const auto list = [](const Size2d& size) { return std::vector{size[0], size[1]}; };
    return {{"window", list(options_.window)}, {"stride", list(options_.stride)}};
  }
  Linearity linearity(int input) const override { return input == 0 ? Linearity::Term : Linearity::None; }

  /// Where each element of the windows lies in the images.
  Offsets offsets_in(const Shape& images, const Shape& windows) const {
    std::vector<std::int64_t> strides = strides_of(images);
    const int rows = images.ndim() - 2;
    for (const int axis : {0, 1}) {
      strides.push_back(strides[rows + axis]);
      // A stride past the image's end is never taken, and must not overflow.
      strides[rows + axis] *= std::min<std::int64_t>(options_.stride[axis], images[rows + axis]);
    }
    return strided_offsets(windows, strides);
  }

 protected:
  const Pool2dOptions& options() const { return options_; }

  ExtentList windows_shape(ShapeContext& context, ExtentList shape) const {
    const std::size_t rows = shape.size() - 2;
    for (const int axis : {0, 1}) {
      const Sliding sliding{.stride = options_.stride[axis]};
      shape[rows + axis] = sliding.places(context, shape[rows + axis], options_.window[axis]);
      shape.emplace_back(options_.window[axis]);
    }
    return shape;
  }

 private:
  Pool2dOptions options_;
};

class Windows final : public WindowOp {
 public:
  using WindowOp::WindowOp;

  std::string_view name() const override { return "windows"; }

  std::vector<ExtentList> result_shapes(ShapeContext& context) const override {
    return {windows_shape(context, context.shape(0))};
  }

  void evaluate(const Evaluation& evaluation) const override {
    const Tensor& images = evaluation.input(0);
    gather_elements(images, offsets_in(images.shape(), evaluation.result().shape()), evaluation.result());
  }

  std::vector<Array> lower(Lowering& lowering) const override {
    return {lowering.view(lowering.result_shape(), [&](const Scalars& position) {
      Scalars from(position.begin(), position.end() - 2);
      const std::size_t rows = from.size() - 2;
      for (const int axis : {0, 1}) {
        from[rows + axis] = position[rows + axis] * options().stride[axis] + position[rows + 2 + axis];
      }
      return lowering.read(lowering.input(0), from);
    })};
  }

  std::vector<Derivative> pull_back(const Pullback& pullback) const override;

  std::vector<Batched> batch(const Batching& batching) const override {
    return {{apply<Windows>({batching.inputs[0]}, options())}};
  }
};

/// The images that the windows tile, but for a margin of zeros. Storing them by (row, tap's row, column, tap's column)
/// gives the same memory, and needs no division to find a pixel's window.
Array interleaved(Lowering& lowering, const Array& windows, const Scalars& images) {
  const auto with_middle_axes_swapped = [](Scalars axes) {
    std::swap(axes.end()[-3], axes.end()[-2]);
    return axes;
  };
  const Array pixels = lowering.define(with_middle_axes_swapped(windows.shape), [&](const Scalars& at) {
    return lowering.read(windows, with_middle_axes_swapped(at));
  });
  Scalars covered = images;
  Scalars margins(images.size(), lowering.pool().integer(0));
  for (const int axis : {-2, -1}) {
    covered.end()[axis] = windows.shape.end()[axis - 2] * windows.shape.end()[axis];
    margins.end()[axis] = images.end()[axis] - covered.end()[axis];
  }
  const Array tiled = lowering.view(covered, [&](const Scalars& at) {
    return lowering.read_flat(pixels, row_major_offset(lowering.pool(), covered, at));
  });
  const Scalar zero = lowering.pool().constant(windows.dtype, 0);
  return lower_pad(lowering, tiled, Scalars(images.size(), lowering.pool().integer(0)), margins, zero);
}

/// Inputs: float windows, then the images' extents.
class OverlapAdd final : public WindowOp {
 public:
  using WindowOp::WindowOp;

  std::string_view name() const override { return "overlap_add"; }
  Use use_of(int input) const override { return input == 0 ? Use::Value : Use::Extent; }

  std::vector<ExtentList> result_shapes(ShapeContext& context) const override {
    const ExtentList images = context.extents_from(1);
    const ExtentList given = context.shape(0);
    const ExtentList expected = windows_shape(context, images);
    for (std::size_t axis = 0; axis < given.size(); ++axis) {
      context.equal(given[axis], expected[axis], "the windows have the extent {}, and not {}");
    }
    return {images};
  }

  void evaluate(const Evaluation& evaluation) const override {
    const std::vector<double> terms = evaluation.input(0).to_vector<double>();
    const Offsets targets = offsets_in(evaluation.result().shape(), evaluation.input(0).shape());
    std::vector<double> sums(evaluation.result().size());
    for (std::size_t i = 0; i < terms.size(); ++i) sums[targets[i]] += terms[i];
    store(sums, evaluation.result());
  }

  /// Each pixel adds up the windows that may lie over it, starting from the last window. If windows do not overlap,
  /// there is only one, and the sum is a plain read.
  std::vector<Array> lower(Lowering& lowering) const override {
    const Array& windows = lowering.input(0);
    const Scalars images = lowering.result_shape();
    const std::size_t rows = images.size() - 2;
    const auto abuts = [&](int axis) { return windows.shape[rows + 2 + axis].as_integer() == options().stride[axis]; };
    const auto tiles_exactly = [&](int axis) {
      return abuts(axis) && (windows.shape[rows + axis] * options().stride[axis]).is(images[rows + axis]);
    };
    if (abuts(0) && abuts(1) && !lowering.leads_layout(windows)) return {interleaved(lowering, windows, images)};
    Scalars layers;
    for (const int axis : {0, 1}) layers.push_back(ceil_div(windows.shape[rows + 2 + axis], options().stride[axis]));

    return {sum_over(lowering, images, layers, [&](Scalars from, const Scalars& layer) {
      Scalar is_covered = lowering.pool().constant(DType::Bool, true);
      const auto clamped = [&](Scalar coordinate, Scalar extent) {
        const Scalar inside = min(max(coordinate, 0), extent - 1);
        is_covered = is_covered & (inside == coordinate);
        return inside;
      };
      for (const int axis : {0, 1}) {
        const int stride = options().stride[axis];
        const Scalar places = windows.shape[rows + axis];
        const Scalar taps = windows.shape[rows + 2 + axis];
        const Scalar place = from[rows + axis] / stride - layer[axis];
        const Scalar tap = from[rows + axis] - place * stride;
        from[rows + axis] = tiles_exactly(axis) ? place : clamped(place, places);
        from.push_back(tiles_exactly(axis) ? tap : clamped(tap, taps));
      }
      return select(is_covered, lowering.read(windows, from), 0);
    })};
  }

  std::vector<Derivative> pull_back(const Pullback& pullback) const override {
    const Derivative& cotangent = pullback.cotangent();
    return {
        cotangent.with_value(specify_shape(apply<Windows>({cotangent.value}, options()), shape(pullback.input(0))))};
  }

  std::vector<Derivative> push_forward(const Pushforward& pushforward) const override {
    return {add_up(pushforward.tangent(), [&](const Variable& x) { return pushforward.applied_to_first(x); })};
  }

  std::vector<Batched> batch(const Batching& batching) const override {
    Variables inputs = batching.inputs;
    inputs.insert(inputs.begin() + 1, batching.count);
    return {{apply<OverlapAdd>(std::move(inputs), options())}};
  }
};

std::vector<Derivative> Windows::pull_back(const Pullback& pullback) const {
  return {add_up(pullback.cotangent(), [&](const Variable& x) {
    return apply<OverlapAdd>(with_extents(x, shape(pullback.input(0))), options());
  })};
}

Variable windows(const Variable& x, const Pool2dOptions& options) {
  if (x.ndim() < 2) reject<ShapeError>("{} must have rows and columns", x);
  require_at_least(1, options.window, "window");
  require_at_least(1, options.stride, "stride");
  if (std::int64_t{options.window[0]} * options.window[1] > std::numeric_limits<std::int32_t>::max()) {
    reject<ValueError>("the window {} has 2^31 elements or more", list_text(options.window));
  }
  return apply<Windows>({x}, options);
}

}  // namespace

Offsets offsets_of_windows(const Apply& node, const Shape& images, const Shape& windows) {
  return dynamic_cast<const WindowOp&>(node.op()).offsets_in(images, windows);
}

Variable max_pool2d(const Operand& x, const Pool2dOptions& options) {
  const Site site(x, "max_pool2d");
  return first_max(windows(x, options), {.axis = {-2, -1}});
}

Variable avg_pool2d(const Operand& x, const Pool2dOptions& options) {
  const Site site(x, "avg_pool2d");
  return mean(windows(x, options), {.axis = {-2, -1}});
}

Loaders pooling_loaders() {
  const auto options = [](const SavedNode& node) {
    return Pool2dOptions{node.pair("window", 1), node.pair("stride", 1)};
  };
  const auto load_windows = [=](const SavedNode& node) { return windows(node.only_input(), options(node)); };
  const auto load_overlap_add = [=](const SavedNode& node) {
    const Variable& windows = node.input(0);
    SavedNode::require(windows.ndim() >= 4 && is_float(windows.dtype()), "its input is not float windows");
    node.inputs(windows.ndim() - 1);
    return apply<OverlapAdd>(with_extents(windows, node.inputs_from(1)), options(node));
  };
  return {{"windows", load_windows}, {"overlap_add", load_overlap_add}};
}

}  // namespace kroton
