#pragma once

#include <kroton/variable.h>

#include <string>
#include <string_view>

namespace kroton {

/// A sum of products of two tensors, with a character for each axis as in `einsum`.
/// Each character stands in two or three of the lists, and once in each. Those in all three broadcast.
struct Contraction {
  std::string left;
  std::string right;
  std::string result;
  /// Whether a summed axis of extent 1 stretches too, as it does in `einsum` and not in `dot`.
  bool summed_axes_stretch = false;
  /// Whether a factor of 0 makes its term 0, even beside an infinity or a NaN.
  bool absorbing = false;
};

inline bool has_label(std::string_view labels, char label) { return labels.find(label) != std::string_view::npos; }

/// With a new first axis in each of the three that is named.
Contraction with_leading_axis(Contraction labels, bool in_left, bool in_right, bool in_result);

/// Null unless the node is a contraction.
const Contraction* as_contraction(const Apply& node);

/// The operands are promoted to one dtype.
Variable contract(const Variable& left, const Variable& right, Contraction contraction);

}  // namespace kroton
