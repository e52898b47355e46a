#pragma once

// The primitive behind `dot`, `matmul`, `tensordot` and `einsum`. Its op is called "dot".

#include <kroton/variable.h>

#include <array>
#include <string>
#include <string_view>

#include "ops/core/derivative.h"

namespace kroton {

/// A sum of products of two tensors, with a character to label each axis as in `einsum`. Each label is in two or three
/// of the lists, and at most once in each. An axis whose label is in all three lists broadcasts.
struct Contraction {
  std::string left;
  std::string right;
  std::string result;
  /// Whether a summed axis of extent 1 broadcasts too. It does in `einsum`, but not in `dot`.
  bool summed_axes_broadcast = false;
  /// Which operands may have absent elements, whose terms are left out: see `Derivative`.
  std::array<bool, 2> is_masked{};
  /// Whether a sum whose terms are all absent is absent too. Otherwise it is +0.
  bool masks_result = false;
};

inline bool has_label(std::string_view labels, char label) { return labels.find(label) != std::string_view::npos; }

/// Adds one new label at the front of each list whose flag is true.
Contraction with_leading_axis(Contraction labels, bool in_left, bool in_right, bool in_result);

/// Null unless the node is a contraction.
const Contraction* as_contraction(const Apply& node);

/// The operands are promoted to one dtype.
Variable contract(const Variable& left, const Variable& right, Contraction contraction);
/// `contract` for operands that may be masked. If either is masked, the result is too, unless `masks_result` is false.
Derivative contract(const Derivative& left, const Derivative& right, Contraction contraction, bool masks_result = true);
Derivative matmul(const Derivative& left, const Derivative& right);

/// Makes every 0 absent. This converts an operand of an `absorbing` product, which only older saved functions have.
Variable with_zeros_absent(const Variable& x);

}  // namespace kroton
