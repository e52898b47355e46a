#pragma once

// The one primitive behind a convolution and its two gradients.

// All three come from one sum, which is linear in each of three tensors:
//
//   sum of output[n, o, i, j] * filter[o, c, p, q] * image[n, first channel of o's group + c, row(i, p), column(j, q)]
//
// with row(i, p) = i * stride + p * dilation - padding. A node takes two of the tensors, and gives the derivative of
// the sum with respect to the third. The image is 0 in its padding, and those zeros are multiplied like any others.

#include <array>

#include "codegen/ir/convolution.h"
#include "ops/conv/sliding.h"
#include "ops/core/primitive.h"

namespace kroton {

/// A node's inputs are:
/// - the two tensors that it does not solve for, in the order of `Role`;
/// - the number of groups;
/// - the result's four extents, unless it solves for the output.
struct Convolution {
  using Role = codegen::LibraryConvolution::Role;
  using enum Role;
  static constexpr int groups_input = 2;

  Role solved = Output;
  /// For the rows, then for the columns.
  std::array<Sliding, 2> sliding{};
  /// For each role, whether the tensor may have absent elements, whose terms are left out: see `Derivative`. The
  /// padding of a masked image is absent too.
  std::array<bool, 3> is_masked{};

  Role role_of(int input) const { return static_cast<Role>(input < solved ? input : input + 1); }
  int input_of(Role role) const { return role < solved ? role : role - 1; }
};

/// Null if the node is no convolution.
const Convolution* as_convolution(const Apply& node);

inline constexpr std::int64_t in_padding = -1;
/// For each pixel of the output, where in a channel of the image the tap (p, q) falls, or else `in_padding`.
std::vector<std::int64_t> pixels_under_tap(const Convolution& convolution, const Shape& image, const Shape& output,
                                           std::int64_t p, std::int64_t q);

void evaluate_convolution(const Convolution& convolution, const Evaluation& evaluation);
Array lower_convolution(const Convolution& convolution, Lowering& lowering);
/// Lowers it with no padded copies. The images must have pixels.
Array lower_dense_convolution(const Convolution& convolution, Lowering& lowering);

}  // namespace kroton
