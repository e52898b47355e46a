#pragma once

// The gradients that reach one variable, and their sum.

#include <kroton/variable.h>

#include <vector>

#include "ops/core/derivative.h"

namespace kroton {

/// The sum of tensors of one type and shape; undefined for none. A term that scatters into zeros scatters into the
/// total instead, so that the gradient of n single elements costs n writes and not n whole tensors.
Variable sum_of_gradients(std::vector<Variable> terms);

/// What has been passed back to one variable.
struct Cotangent {
  std::vector<Derivative> terms{};

  bool is_zero() const { return terms.empty(); }
  /// That of the total, which has no absent element if one term has none.
  Masking masking() const;
  /// The terms' values, made fit for a total that is masked as given.
  std::vector<Variable> values(Masking masking) const;
  /// Undefined for zero.
  Derivative total(Masking at_least = Masking::None) const;
};

}  // namespace kroton
