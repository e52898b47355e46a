#pragma once

// A convolution and its two gradients are one sum, which is linear in each of three tensors:
//
//   sum of output[n, o, i, j] * filter[o, c, p, q] * image[n, first channel of o's group + c, row(i, p), column(j, q)]
//
// with row(i, p) = i * stride + p * dilation - padding. A node holds two of them, and gives the derivative of that sum
// in the third. The image is 0 in its padding, and those zeros are multiplied like any others.

#include <array>

#include "ops/conv/sliding.h"
#include "ops/core/primitive.h"

namespace kroton {

/// A node's inputs are the two tensors that it does not solve for, in this order; the number of groups; and, unless it
/// solves for the output, the result's four extents.
struct Convolution {
  enum Role : std::uint8_t { Image, Filter, Output };
  static constexpr int groups_input = 2;

  Role solved = Output;
  /// Down the rows, and along the columns.
  std::array<Sliding, 2> sliding{};
  /// For each role, whether the tensor may have absent elements, whose terms are left out: see `Derivative`. The
  /// padding of such an image is absent too.
  std::array<bool, 3> is_masked{};

  Role role_of(int input) const { return static_cast<Role>(input < solved ? input : input + 1); }
  int input_of(Role role) const { return role < solved ? role : role - 1; }
};

void evaluate_convolution(const Convolution& convolution, const Evaluation& evaluation);
Array lower_convolution(const Convolution& convolution, Lowering& lowering);

}  // namespace kroton
