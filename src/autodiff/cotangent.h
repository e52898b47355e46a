#pragma once

#include <kroton/variable.h>

#include <vector>

namespace kroton {

/// The sum of tensors of one type and shape; undefined for none. A term that scatters into zeros scatters into the
/// total instead, so that the gradient of n single elements costs n writes and not n whole tensors.
Variable sum_of_gradients(std::vector<Variable> terms);

/// For a gradient by a user's rule, of masked cotangents. If `where` took nothing of the results, what is not finite in
/// it came from 0 times a slope.
Variable without_untaken(const Variable& gradient, const Variables& cotangents);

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
