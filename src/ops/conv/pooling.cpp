// Pooling is a reduction of `windows`, a view whose adjoint is `overlap_add`.

#include "ops/conv/pooling.h"

#include <kroton/elementwise.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "codegen/ir/analysis.h"
#include "ops/conv/sliding.h"
#include "ops/core/axes.h"
#include "ops/core/loaders.h"
#include "ops/core/primitive.h"
#include "ops/core/reference_helpers.h"
#include "ops/core/sum_over.h"
#include "ops/elementwise/scalar_op.h"
#include "ops/reduce/reduce.h"
#include "ops/shape/pad.h"

namespace kroton {
namespace {

/// The taps and their geometry along each of the last axes. There is no padding.
struct Window {
  std::vector<int> taps;
  Geometry geometry;

  int axes() const { return static_cast<int>(taps.size()); }
  bool is_dilated() const { return std::ranges::max(list_of(geometry, &Sliding::dilation)) > 1; }
  /// Any other window has ops of other names, since a release that lacks it must refuse a saved function that has it.
  bool is_plain_2d() const { return axes() == 2 && !is_dilated(); }
};

/// The base of the view and of its adjoint. Images are (..., row, column), and their windows are (..., row of windows,
/// column of windows, row in the window, column in the window). The same goes for fewer or more axes.
class WindowOp : public Primitive {
 public:
  explicit WindowOp(Window window) : window_(std::move(window)) {}

  Attributes attribute_list() const override {
    Attributes list{{"window", window_.taps}, {"stride", list_of(window_.geometry, &Sliding::stride)}};
    if (window_.is_dilated()) list.push_back({"dilation", list_of(window_.geometry, &Sliding::dilation)});
    return list;
  }
  Linearity linearity(int input) const override { return input == 0 ? Linearity::Term : Linearity::None; }

  /// Where each element of the windows lies in the images.
  Offsets offsets_in(const Shape& images, const Shape& windows) const {
    std::vector<std::int64_t> strides = strides_of(images);
    for (int axis = images.ndim() - window_.axes(); const Sliding& sliding : window_.geometry) {
      // A step past the image's end is never taken, and must not overflow.
      strides.push_back(strides[axis] * std::min(sliding.dilation, images[axis]));
      strides[axis] *= std::min(sliding.stride, images[axis]);
      ++axis;
    }
    return strided_offsets(windows, strides);
  }

 protected:
  const Window& window() const { return window_; }

  ExtentList windows_shape(ShapeContext& context, ExtentList shape) const {
    const std::size_t first = shape.size() - window_.axes();
    for (int axis = 0; axis < window_.axes(); ++axis) {
      shape[first + axis] = window_.geometry[axis].places(context, shape[first + axis], window_.taps[axis]);
      shape.emplace_back(window_.taps[axis]);
    }
    return shape;
  }

 private:
  Window window_;
};

class Windows final : public WindowOp {
 public:
  using WindowOp::WindowOp;

  std::string_view name() const override { return window().is_plain_2d() ? "windows" : "nd_windows"; }

  std::vector<ExtentList> result_shapes(ShapeContext& context) const override {
    return {windows_shape(context, context.shape(0))};
  }

  void evaluate(const Evaluation& evaluation) const override {
    const Tensor& images = evaluation.input(0);
    gather_elements(images, offsets_in(images.shape(), evaluation.result().shape()), evaluation.result());
  }

  std::vector<Array> lower(Lowering& lowering) const override {
    return {lowering.view(lowering.result_shape(), [&](const Scalars& position) {
      const int axes = window().axes();
      Scalars from(position.begin(), position.end() - axes);
      for (int axis = -axes; const Sliding& sliding : window().geometry) {
        from.end()[axis] = from.end()[axis] * sliding.stride + position.end()[axis] * sliding.dilation;
        ++axis;
      }
      return lowering.read(lowering.input(0), from);
    })};
  }

  std::vector<Derivative> pull_back(const Pullback& pullback) const override;

  std::vector<Batched> batch(const Batching& batching) const override {
    return {{apply<Windows>({batching.inputs[0]}, window())}};
  }
};

/// The images that the windows tile, but for a margin of zeros. Storing them by (row, tap's row, column, tap's column)
/// gives the same memory, and needs no division to find a pixel's window.
Array interleaved(Lowering& lowering, const Array& windows, const Scalars& images) {
  const auto axes = static_cast<int>(windows.shape.size() - images.size());
  const auto first = static_cast<int>(images.size()) - axes;
  Scalars stored = windows.shape;
  Scalars covered = images;
  Scalars margins(images.size(), lowering.pool().integer(0));
  for (int axis = 0; axis < axes; ++axis) {
    const Scalar places = stored[first + 2 * axis] = windows.shape[first + axis];
    const Scalar taps = stored[first + 2 * axis + 1] = windows.shape[first + axes + axis];
    covered[first + axis] = places * taps;
    margins[first + axis] = images[first + axis] - places * taps;
  }
  const Array pixels = lowering.define(stored, [&](const Scalars& at) {
    Scalars from = at;
    for (int i = 0; i < 2 * axes; ++i) from[first + i / 2 + i % 2 * axes] = at[first + i];
    return lowering.read(windows, from);
  });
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

  std::string_view name() const override { return window().is_plain_2d() ? "overlap_add" : "nd_overlap_add"; }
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
    const int axes = window().axes();
    const std::size_t first = images.size() - axes;
    std::vector<bool> tiles_exactly;
    bool all_abut = true;
    Scalars layers;
    for (int axis = 0; axis < axes; ++axis) {
      const Sliding& sliding = window().geometry[axis];
      const bool abuts = window().taps[axis] == sliding.stride && sliding.dilation == 1;
      all_abut = all_abut && abuts;
      tiles_exactly.push_back(abuts && (windows.shape[first + axis] * sliding.stride).is(images[first + axis]));
      const Scalar taps = windows.shape[first + axes + axis];
      layers.push_back(sliding.dilation == 1 ? ceil_div(taps, sliding.stride) : taps);
    }
    if (all_abut && !lowering.leads_layout(windows)) return {interleaved(lowering, windows, images)};

    return {sum_over(lowering, images, layers, [&](Scalars from, const Scalars& layer) {
      Scalar is_covered = lowering.pool().constant(DType::Bool, true);
      const auto clamped = [&](Scalar coordinate, Scalar extent) {
        const Scalar inside = min(max(coordinate, 0), extent - 1);
        is_covered = is_covered & (inside == coordinate);
        return inside;
      };
      for (int axis = 0; axis < axes; ++axis) {
        const Sliding& sliding = window().geometry[axis];
        const Scalar pixel = from[first + axis];
        Scalar place = pixel / sliding.stride - layer[axis];
        Scalar tap = pixel - place * sliding.stride;
        if (sliding.dilation > 1) {
          tap = layer[axis];
          place = (pixel - tap * sliding.dilation) / sliding.stride;
          is_covered = is_covered & (place * sliding.stride + tap * sliding.dilation == pixel);
        }
        from[first + axis] = tiles_exactly[axis] ? place : clamped(place, windows.shape[first + axis]);
        from.push_back(tiles_exactly[axis] ? tap : clamped(tap, windows.shape[first + axes + axis]));
      }
      return select(is_covered, lowering.read(windows, from), 0);
    })};
  }

  std::vector<Derivative> pull_back(const Pullback& pullback) const override {
    const Derivative& cotangent = pullback.cotangent();
    return {cotangent.with_value(specify_shape(apply<Windows>({cotangent.value}, window()), shape(pullback.input(0))))};
  }

  std::vector<Derivative> push_forward(const Pushforward& pushforward) const override {
    return {add_up(pushforward.tangent(), [&](const Variable& x) { return pushforward.applied_to_first(x); })};
  }

  std::vector<Batched> batch(const Batching& batching) const override {
    Variables inputs = batching.inputs;
    inputs.insert(inputs.begin() + 1, batching.count);
    return {{apply<OverlapAdd>(std::move(inputs), window())}};
  }
};

std::vector<Derivative> Windows::pull_back(const Pullback& pullback) const {
  return {add_up(pullback.cotangent(), [&](const Variable& x) {
    return apply<OverlapAdd>(with_extents(x, shape(pullback.input(0))), window());
  })};
}

Window checked_window(const PoolOptions& options, int axes) {
  Window window{for_each_axis(options.window, axes, 1, "window"),
                geometry_of({.stride = options.stride, .dilation = options.dilation}, axes)};
  if (std::reduce(window.taps.begin(), window.taps.end(), 1.0, std::multiplies()) >
      std::numeric_limits<std::int32_t>::max())
    reject<ValueError>("the window {} has 2^31 elements or more", list_text(window.taps));
  return window;
}

void require_axes(const Variable& x, int axes) {
  if (x.ndim() < axes)
    reject<ShapeError>("{} must have {}", x, axes == 2 ? "rows and columns" : "an axis for each of the window's");
}

Variable windows(const Variable& x, const Window& window) {
  require_axes(x, window.axes());
  return apply<Windows>({x}, window);
}

/// Pooling over the last axes of a tensor.
class Pooling {
 public:
  Pooling(const Variable& x, const PoolOptions& options, int axes) : x_(x), window_(checked_window(options, axes)) {
    require_axes(x, axes);
    const Geometry geometry =
        geometry_of({options.stride, options.padding, options.padding_after, options.dilation}, axes);
    for (int axis = 0; axis < axes; ++axis) {
      const Sliding& sliding = geometry[axis];
      const std::int64_t span = (window_.taps[axis] - 1) * sliding.dilation + 1;
      if (std::max(sliding.padding, sliding.padding_after) >= span)
        reject<ValueError>("a window that spans {} would lie wholly in the padding", span);
      is_padded_ = is_padded_ || sliding.padding + sliding.padding_after > 0 || options.ceil_mode;
      padding_.push_back({sliding.padding, sliding.padding_after});
      overhang_.push_back({0, options.ceil_mode ? overhang(sliding, span, axis - axes) : 0});
      taps_.push_back(axis - axes);
    }
  }

  Variable maxima() const {
    const double lowest = x_.dtype() == DType::Bool ? 0 : -HUGE_VAL;
    return first_max(windows(padded(padded(x_, padding_, lowest), overhang_, lowest), window_), {taps_});
  }

  Variable averages(bool counts_padding) const {
    const auto means = [&](const Variable& x, double in_padding) {
      return mean(windows(padded(padded(x, padding_, in_padding), overhang_, 0), window_), {taps_});
    };
    Variable plain = means(x_, 0);
    if (!is_padded_) return plain;
    const Extents extents = shape(x_);
    return plain / means(ones(std::span(extents).last(window_.axes()), plain.dtype()), counts_padding ? 1 : 0);
  }

 private:
  /// How far a last window sticks out past the padding.
  Variable overhang(const Sliding& sliding, std::int64_t span, int axis) const {
    const Variable end = shape(x_, axis) + sliding.padding;
    const Variable missing = (span - end - sliding.padding_after) % sliding.stride;
    return select(missing + sliding.padding_after < span, missing, 0);
  }

  Variable padded(const Variable& x, std::vector<PadWidth> widths, double value) const {
    widths.insert(widths.begin(), x.ndim() - window_.axes(), {0, 0});
    return is_padded_ ? pad(x, widths, {value}) : x;
  }

  Variable x_;
  Window window_;
  std::vector<PadWidth> padding_;
  std::vector<PadWidth> overhang_;
  /// The axes within a window.
  std::vector<int> taps_;
  bool is_padded_ = false;
};

}  // namespace

bool is_windows(const Apply& node) { return dynamic_cast<const Windows*>(&node.op()) != nullptr; }
bool is_overlap_add(const Apply& node) { return dynamic_cast<const OverlapAdd*>(&node.op()) != nullptr; }

Offsets offsets_of_windows(const Apply& node, const Shape& images, const Shape& windows) {
  return dynamic_cast<const WindowOp&>(node.op()).offsets_in(images, windows);
}

Variable max_pool(const Operand& x, const PoolOptions& options) {
  const Site site(x, "max_pool");
  return Pooling(x, options, spatial_axes_of(x)).maxima();
}

Variable avg_pool(const Operand& x, const PoolOptions& options) {
  const Site site(x, "avg_pool");
  return Pooling(x, options, spatial_axes_of(x)).averages(options.count_include_pad);
}

Variable max_pool2d(const Operand& x, const Pool2dOptions& options) {
  const Site site(x, "max_pool2d");
  return Pooling(x, {options.window, options.stride}, 2).maxima();
}

Variable avg_pool2d(const Operand& x, const Pool2dOptions& options) {
  const Site site(x, "avg_pool2d");
  return Pooling(x, {options.window, options.stride}, 2).averages(true);
}

Loaders pooling_loaders() {
  const auto window_of = [](const SavedNode& node) {
    const auto axes = static_cast<int>(node.integers("window").size());
    SavedNode::require(axes >= 1 && axes <= max_spatial_axes, "its window does not have from 1 to 3 axes");
    const Sizes dilation = node.has("dilation") ? node.integers("dilation") : std::vector{1};
    return checked_window({.window = node.integers("window"), .stride = node.integers("stride"), .dilation = dilation},
                          axes);
  };
  const auto load_windows = [=](const SavedNode& node) { return windows(node.only_input(), window_of(node)); };
  const auto load_overlap_add = [=](const SavedNode& node) {
    const Variable& windows = node.input(0);
    const Window window = window_of(node);
    SavedNode::require(windows.ndim() >= 2 * window.axes() && is_float(windows.dtype()),
                       "its input is not float windows");
    node.inputs(1 + windows.ndim() - window.axes());
    return apply<OverlapAdd>(with_extents(windows, node.inputs_from(1)), window);
  };
  return {{"windows", load_windows},
          {"nd_windows", load_windows},
          {"overlap_add", load_overlap_add},
          {"nd_overlap_add", load_overlap_add}};
}

}  // namespace kroton
