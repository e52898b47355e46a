#pragma once

// Ops that slide a window over images, and ops that change an image's size. Images are laid out as (batch, channel,
// row, column). Signals have one *spatial* axis in place of those two, and volumes have three.

#include <kroton/shaping.h>
#include <kroton/variable.h>

#include <array>
#include <vector>

namespace kroton {

/// A number for the rows and one for the columns: `{2, 1}`, or `2` for both.
struct Size2d : std::array<int, 2> {
  constexpr Size2d(int both) : Size2d(both, both) {}
  constexpr Size2d(int rows, int columns) : std::array<int, 2>{rows, columns} {}
  constexpr Size2d(const std::array<int, 2>& both) : std::array<int, 2>(both) {}
};

struct Conv2dOptions {
  Size2d stride = 1;
  /// Zeros on both sides of the image.
  Size2d padding = 0;
  /// The distance between the filter's taps.
  Size2d dilation = 1;
  /// The channels and the filters are each split into this many groups. A group of channels is convolved only with the
  /// matching group of filters.
  int groups = 1;
};

struct Conv1dOptions {
  int stride = 1;
  int padding = 0;
  int dilation = 1;
  int groups = 1;
};

struct ConvTranspose2dOptions {
  Size2d stride = 1;
  Size2d padding = 0;
  Size2d dilation = 1;
  int groups = 1;
  /// Extra rows and columns at the result's far edges, which `conv2d` would have dropped. Each number must be less than
  /// the stride.
  Size2d output_padding = 0;
};

/// Convolves `x` (N, C, H, W) with `filter` (O, C / groups, KH, KW), which is not flipped. Integers become float64.
Variable conv2d(const Operand& x, const Operand& filter, const Conv2dOptions& options = {});
/// Convolves `x` (N, C, L) with `filter` (O, C / groups, K).
Variable conv1d(const Operand& x, const Operand& filter, const Conv1dOptions& options = {});
/// The adjoint of `conv2d` with the same filter. So for `x` (N, C, H, W), `filter` is (C, O / groups, KH, KW).
Variable conv_transpose2d(const Operand& x, const Operand& filter, const ConvTranspose2dOptions& options = {});

/// A number for each spatial axis, or one number for all of them.
using Sizes = List<int>;

struct ConvOptions {
  Sizes stride = 1;
  /// Zeros before each axis, and as many after it unless `padding_after` is given.
  Sizes padding = 0;
  Sizes padding_after{};
  Sizes dilation = 1;
  int groups = 1;
};

struct ConvTransposeOptions {
  Sizes stride = 1;
  Sizes padding = 0;
  Sizes padding_after{};
  Sizes dilation = 1;
  int groups = 1;
  Sizes output_padding = 0;
};

/// `conv2d` and `conv_transpose2d` for one, two or three spatial axes, as the rank of `x` says.
Variable conv(const Operand& x, const Operand& filter, const ConvOptions& options = {});
Variable conv_transpose(const Operand& x, const Operand& filter, const ConvTransposeOptions& options = {});
/// Convolves `x` (N, C, D, H, W) with `filter` (O, C / groups, KD, KH, KW).
Variable conv3d(const Operand& x, const Operand& filter, const ConvOptions& options = {});

struct Pool2dOptions {
  Size2d window = 2;
  Size2d stride = window;
};

/// Pools over the last two axes, and drops incomplete windows. NaN propagates. If several elements tie for the maximum,
/// the first gets the gradient.
Variable max_pool2d(const Operand& x, const Pool2dOptions& options = {});
Variable avg_pool2d(const Operand& x, const Pool2dOptions& options = {});

struct PoolOptions {
  Sizes window = 2;
  Sizes stride = window;
  /// Places before and after each axis that hold no element. Each must be narrower than the window.
  Sizes padding = 0;
  Sizes padding_after{};
  Sizes dilation = 1;
  /// Keep a last window that sticks out, if it starts within the axis or the padding before it.
  bool ceil_mode = false;
  /// Whether an average counts the padding, as zeros.
  bool count_include_pad = true;
};

/// Pools over the one, two or three axes that follow the batch and the channel.
Variable max_pool(const Operand& x, const PoolOptions& options = {});
Variable avg_pool(const Operand& x, const PoolOptions& options = {});
/// Averages the last axes down to these extents. Of m results from n elements, number i is the mean of the elements
/// from floor(i n / m) up to but not including ceil((i + 1) n / m).
Variable adaptive_avg_pool(const Operand& x, const Extents& extents);

enum class Interpolation : std::uint8_t { Nearest, Linear, Cubic };

struct ResizeOptions {
  Interpolation method = Interpolation::Linear;
  /// By default the outer edges of the first and the last pixel stay in place. With this, their centres do.
  bool align_corners = false;
};

/// Resamples the last axes to these extents, as PyTorch's `interpolate` does. It does not smooth before it shrinks.
Variable resize(const Operand& x, const Extents& extents, ResizeOptions options = {});

/// How many elements to add at each end of an axis: literals or integer scalars.
struct PadWidth {
  Variable before;
  Variable after;
};

/// What the new elements are. For 1 2 3, two more at the end are:
enum class PadMode : std::uint8_t {
  Constant,  ///< the option `value`, twice;
  Edge,      ///< 3 3;
  Reflect,   ///< 2 1;
  Wrap,      ///< 1 2.
};

struct PadOptions {
  /// Cast to the tensor's dtype.
  double value = 0;
  PadMode mode = PadMode::Constant;
};

/// Pads `x`. Give a width for each axis, as in `pad(m, {{0, 0}, {1, 2}})`, or a single width for all axes.
Variable pad(const Operand& x, const std::vector<PadWidth>& widths, PadOptions options = {});

}  // namespace kroton
