#pragma once

// Winograd's F(2x2, 3x3), for products that are 3x3 convolutions or their filters' gradients. A tile of 2x2 outputs
// takes 16 products in place of 36. Along one axis, with pixels d, taps g and outputs y,
//
//   m = (d0 - d2, d1 + d2, d2 - d1, d1 - d3) * (g0, (g0 + g1 + g2) / 2, (g0 - g1 + g2) / 2, g2)
//   y = (m0 + m1 + m2, m1 - m2 - m3)
//
// Larger tiles save more, but an output then depends on pixels outside its own window. Even here a pixel is multiplied
// by taps that it never meets in the true sum, and those products must cancel. So a result is *suspect* if it is far
// smaller than such products may be, or if it is not finite. A suspect result is summed again term by term.

#include <array>
#include <optional>

#include "codegen/schedule/nest_builder.h"

namespace kroton::codegen::winograd {

/// The transformed tile has this many rows and columns.
inline constexpr int side = 4;
inline constexpr DType dtype = DType::Float32;

/// A product's factors and axes as those of a convolution with a stride of 1.
struct Problem {
  /// Returns nothing unless the kernel is such a convolution, in float32, and is large enough to gain from the
  /// algorithm.
  static std::optional<Problem> find(const Kernel& kernel, const ScheduleContext& context);

  Scalar image;
  /// The filter. If the kernel computes the filter's gradient, this is the output's gradient.
  Scalar other;
  bool is_filter_gradient;
  /// The axis that goes down the rows, and then the axis that goes along the columns.
  std::array<int, 2> pixel;
  std::array<int, 2> tap;
  /// The distance between the taps, and so between the outputs of a tile.
  std::array<std::int64_t, 2> dilation;
  int channel;
  int filter;
  /// The other axes along which the image varies.
  AxisSet images;
};

/// What the two schedules have in common. Tiles are numbered consecutively across all the images.
class Tiles {
 public:
  Tiles(const Kernel& kernel, const Problem& convolution);

  Scalar count() const;
  /// The positions along the kernel's axes of one of a tile's outputs, which may be past the image's edge.
  std::vector<Scalar> output_of(Scalar tile, Scalar row, Scalar column) const;
  /// Moves such positions back inside the image, and returns whether they were inside already.
  Scalar clamp(std::vector<Scalar>& positions) const;
  /// One row of a tile's transformed pixels.
  std::array<Scalar, side> transformed_image(Scalar tile, Scalar row, Scalar channel) const;
  /// The coefficient with which a row of the transformed tile contributes to output row 0 or 1.
  Scalar output_weight(int output_row, Scalar row) const;

  /// Runs the kernel's stores at some positions, given the sum there.
  void store(NestBuilder& nest, int lanes, const std::vector<Scalar>& positions, Scalar sum) const;

 private:
  /// Down the rows for 0, and along the columns for 1.
  Scalar count_along(int i) const;

  const Kernel& kernel_;
  const Problem& convolution_;
  ScalarPool& pool_;
};

/// `least` is the magnitude below which the transforms' rounding errors could take a result's leading digits.
Scalar is_suspect(Scalar result, Scalar least);

/// A vector of results in a local, and the true sum that they stand for.
struct DirectSum {
  /// Replaces each suspect lane with its direct sum. A lane stops being suspect as soon as its own terms are seen to
  /// reach `least`. Its result is then small because of cancellation, which no order of additions would cure. With
  /// ordinary data, the first few terms are enough to show that.
  void redo_suspects(NestBuilder& nest, Scalar least) const;

  int lanes;
  BufferId local;
  Scalar offset;
  const Kernel& kernel;
  Scalar term;
  /// The axes to sum along, outermost first. At each index along `checked_axes`, the sum is abandoned if no lane is
  /// still suspect. `other_axes` are the inner loops, and have no such test.
  std::vector<int> checked_axes;
  std::vector<int> other_axes;
};

void schedule_output(const Kernel& kernel, const Problem& convolution, const ScheduleContext& context);
void schedule_filter_gradient(const Kernel& kernel, const Problem& convolution, const ScheduleContext& context);

}  // namespace kroton::codegen::winograd
