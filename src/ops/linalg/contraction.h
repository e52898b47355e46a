#pragma once

#include <kroton/variable.h>

#include <array>
#include <string>
#include <string_view>

#include "ops/core/derivative.h"

namespace kroton {

/// A sum of products of two tensors, with a character for each axis as in `einsum`.
/// Each character stands in two or three of the lists, and once in each. Those in all three broadcast.
struct Contraction {
  std::string left;
  std::string right;
  std::string result;
  /// Whether a summed axis of extent 1 stretches too, as it does in `einsum` and not in `dot`.
  bool summed_axes_broadcast = false;
  /// Which operands may have absent elements, whose terms are left out: see `Derivative`.
  std::array<bool, 2> is_masked{};
  /// Whether a sum with no term left is absent too, and not 0.
  bool masks_result = false;
};

inline bool has_label(std::string_view labels, char label) { return labels.find(label) != std::string_view::npos; }

/// With a new first axis in each of the three that is named.
Contraction with_leading_axis(Contraction labels, bool in_left, bool in_right, bool in_result);

/// Null unless the node is a contraction.
const Contraction* as_contraction(const Apply& node);

/// The operands are promoted to one dtype.
Variable contract(const Variable& left, const Variable& right, Contraction contraction);
/// The same for operands that may be masked. If one is, so is the result, unless `masks_result` is false.
Derivative contract(const Derivative& left, const Derivative& right, Contraction contraction, bool masks_result = true);
Derivative matmul(const Derivative& left, const Derivative& right);

/// What an operand of a saved `absorbing` product stands for: every 0 is absent.
Variable with_zeros_absent(const Variable& x);

}  // namespace kroton
