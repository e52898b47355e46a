#pragma once

#include <kroton/variable.h>

#include <vector>

#include "ops/subtensor.h"

namespace kroton {

/// What has been passed back to one variable.
struct Cotangent {
  std::vector<Variable> terms{};
  /// See `Pullback::masked`.
  bool masked = false;

  bool is_zero() const { return terms.empty(); }
  /// Undefined for zero.
  Variable total() const { return sum_of_gradients(terms); }

  void add(const Cotangent& more) {
    terms.insert(terms.end(), more.terms.begin(), more.terms.end());
    masked = masked || more.masked;
  }
};

}  // namespace kroton
