#pragma once

// Collects the gradient terms that reach one variable in reverse mode, and adds them up.

#include <kroton/variable.h>

#include <vector>

#include "ops/core/derivative.h"

namespace kroton {

/// The sum of tensors of the same type and shape, or undefined if there are none. A term that scatters into zeros is
/// made to scatter into the total instead. So the gradient of n single elements costs n writes and not n whole tensors.
Variable sum_of_gradients(std::vector<Variable> terms);

/// The terms that have been passed back to one variable.
struct Cotangent {
  std::vector<Derivative> terms{};

  bool is_zero() const { return terms.empty(); }
  /// The masking of the total. If any term has no absent elements, the total has none either.
  Masking masking() const;
  /// The terms' values, converted so that they can be added into a total with the given masking.
  std::vector<Variable> values(Masking masking) const;
  /// Undefined if there are no terms.
  Derivative total(Masking at_least = Masking::None) const;
};

}  // namespace kroton
