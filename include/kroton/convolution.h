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
  /// The channels fall into this many runs, each convolved with its own run of the filters.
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
  /// More rows and columns at the result's far edges, fewer than the stride: those that `conv2d` would have dropped.
  Size2d output_padding = 0;
};

/// Of `x` (N, C, H, W) with `filter` (O, C / groups, KH, KW), which is not flipped. Integers become float64.
Variable conv2d(const Operand& x, const Operand& filter, const Conv2dOptions& options = {});
/// Of `x` (N, C, L) with `filter` (O, C / groups, K).
Variable conv1d(const Operand& x, const Operand& filter, const Conv1dOptions& options = {});
/// The adjoint of `conv2d` with the same filter, which is therefore (C, O / groups, KH, KW) for `x` (N, C, H, W).
Variable conv_transpose2d(const Operand& x, const Operand& filter, const ConvTranspose2dOptions& options = {});

struct Pool2dOptions {
  Size2d window = 2;
  Size2d stride = window;
};

/// Over the last two axes; incomplete windows are dropped. NaN is passed on, and the first of ties gets the gradient.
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

/// With a width for each axis, or one for all of them: `pad(m, {{0, 0}, {1, 2}})`.
Variable pad(const Operand& x, const std::vector<PadWidth>& widths, PadOptions options = {});

}  // namespace kroton
