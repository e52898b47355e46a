#pragma once

// Ops that slide a window over images, which are laid out as (batch, channel, row, column).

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

struct Pool2dOptions {
  Size2d window = 2;
  Size2d stride = window;
};

/// Pools over the last two axes, and drops incomplete windows. NaN propagates. If several elements tie for the maximum,
/// the first gets the gradient.
Variable max_pool2d(const Operand& x, const Pool2dOptions& options = {});
Variable avg_pool2d(const Operand& x, const Pool2dOptions& options = {});

/// How many elements to add at each end of an axis: literals or integer scalars.
struct PadWidth {
  Variable before;
  Variable after;
};

struct PadOptions {
  /// Cast to the tensor's dtype.
  double value = 0;
};

/// Pads `x`. Give a width for each axis, as in `pad(m, {{0, 0}, {1, 2}})`, or a single width for all axes.
Variable pad(const Operand& x, const std::vector<PadWidth>& widths, PadOptions options = {});

}  // namespace kroton
