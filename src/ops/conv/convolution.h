#pragma once

// The one primitive behind a convolution and its two gradients.

// All three come from one sum, which is linear in each of three tensors:
//
//   sum of output[n, o, i, j] * filter[o, c, p, q] * image[n, first channel of o's group + c, row(i, p), column(j, q)]
//
// with row(i, p) = i * stride + p * dilation - padding. A node takes two of the tensors, and gives the derivative of
// the sum with respect to the third. The image is 0 in its padding, and those zeros are multiplied like any others.
// A volume has a third axis like the rows and the columns. A signal is an image of one row.

#include <array>

#include "codegen/ir/convolution.h"
#include "ops/conv/sliding.h"
#include "ops/core/primitive.h"

namespace kroton {

/// A node's inputs are:
/// - the two tensors that it does not solve for, in the order of `Role`;
/// - the number of groups;
/// - the result's extents, unless it solves for the output.
struct Convolution {
  using Role = codegen::LibraryConvolution::Role;
  using enum Role;
  static constexpr int groups_input = 2;

  Role solved = Output;
  Geometry sliding{};
  /// For each role, whether the tensor may have absent elements, whose terms are left out: see `Derivative`. The
  /// padding of a masked image is absent too.
  std::array<bool, 3> is_masked{};

  int axes() const { return static_cast<int>(sliding.size()); }
  Role role_of(int input) const { return static_cast<Role>(input < solved ? input : input + 1); }
  int input_of(Role role) const { return role < solved ? role : role - 1; }
};

/// Null if the node is no convolution.
const Convolution* as_convolution(const Apply& node);

inline constexpr std::int64_t in_padding = -1;
/// The number of elements in one channel of an image or a filter.
inline std::int64_t pixels_in(const Shape& shape) {
  return Shape(std::span(shape.begin() + 2, shape.end())).element_count();
}
/// For each pixel of the output, where in a channel of the image a tap falls, or else `in_padding`. Pixels and taps are
/// numbered in row-major order.
std::vector<std::int64_t> pixels_under_tap(const Convolution& convolution, const Shape& image, const Shape& filter,
                                           const Shape& output, std::int64_t tap);

/// The entries of a shape or a position for the spatial axes, which come last.
inline Scalars spatial(const Scalars& all) { return {all.begin() + 2, all.end()}; }
Scalar has_pixels(const Scalars& shape);
Scalars joined(std::initializer_list<Scalars> parts);

void evaluate_convolution(const Convolution& convolution, const Evaluation& evaluation);
Array lower_convolution(const Convolution& convolution, Lowering& lowering);
/// Lowers it with no padded copies. The images must have pixels.
Array lower_dense_convolution(const Convolution& convolution, Lowering& lowering);

}  // namespace kroton
