#pragma once

// The analysis that tells a schedule what kind of product a kernel is. It sorts the kernel's axes by the factors that
// vary along them, and finds the pairs of axes that slide a window over an image.

#include <functional>

#include "codegen/schedule/schedule.h"

namespace kroton::codegen {

struct Factors {
  Scalar left;
  Scalar right;
  /// The condition under which the term is 0, even if a factor is infinite or NaN. It holds only where one of the
  /// factors is 0. It is undefined if no term is skipped.
  Scalar is_skipped;

  /// `is_skipped` for other values of the factors. `locate` rewrites the parts that do not test a factor.
  Scalar is_skipped_for(Scalar left_value, Scalar right_value, const std::function<Scalar(Scalar)>& locate) const;
};

/// Returns nothing unless the term is a product or a `product_unless`.
std::optional<Factors> factors_of(Scalar term);

/// A product as a batch of matrix products: result[batch, left, right] = sum of left_factor * right_factor.
struct ProductAxes {
  /// The right factor is the one whose own axes come last, as the columns of a result do in memory.
  ProductAxes(const Kernel& kernel, Factors either_way);

  /// Whether each factor has an axis of its own among these. A register tile needs both.
  bool has_both_sides(AxisSet among) const { return (left & among) != 0 && (right & among) != 0; }

  Factors factors;
  /// The outer axes along which only the left factor varies, and the outer axes along which only the right factor
  /// varies.
  AxisSet left;
  AxisSet right;
  /// The other outer axes.
  AxisSet batch;
  AxisSet summed;
};

/// A product in which one factor is an image, seen through windows that overlap. That is a convolution, or one of its
/// two gradients.
struct ConvolutionAxes {
  /// A pixel's axis and a tap's axis that move along the same line of the image.
  struct Slide {
    int pixel;
    int tap;
    /// In elements along that line.
    std::int64_t stride;
    std::int64_t dilation;
    /// The distance in memory from one element of the line to the next.
    Scalar spacing;
  };

  /// The kernel must be a product. Returns nothing if no windows overlap.
  static std::optional<ConvolutionAxes> find(const Kernel& kernel, const Estimator& estimate);

  Scalar image;
  /// The filter. If the kernel computes the filter's gradient, this is the output's gradient.
  Scalar other;
  /// If set, the taps are outer axes and the pixels are summed. Otherwise it is the other way round.
  bool solves_filter;
  /// One or two slides, outermost first.
  std::vector<Slide> slides;
  /// All the slides' axes of each kind.
  AxisSet pixels;
  AxisSet taps;
  /// The remaining axes.
  AxisSet images;
  AxisSet channels;
  AxisSet filters;
  AxisSet groups;
};

/// Returns the reduction as a product kernel, if it is a sum of products that is worth register tiles. Elementwise work
/// can then be fused into the kernel's stores.
std::optional<Kernel> as_product(const Kernel& reduction, const Target& target, const Estimator& estimate);

}  // namespace kroton::codegen
