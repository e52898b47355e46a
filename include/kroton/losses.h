#pragma once

// Losses and norms. A target of 0 adds exactly 0 to a loss and to its derivatives, even where the probability is 0.

#include <kroton/axes.h>
#include <kroton/variable.h>

namespace kroton {

/// x log(y), and 0 where x is 0 and y is not NaN.
Variable xlogy(const Operand& x, const Operand& y);

/// One loss for each element. Probabilities that come from `sigmoid` are stabilised.
Variable binary_crossentropy(const Operand& probabilities, const Operand& targets);

/// One loss for each row along the last axis. The targets are distributions of the same rank as the probabilities, or
/// integer labels with one axis fewer. A label out of range is an IndexError. Probabilities that come from `softmax`
/// are stabilised.
Variable categorical_crossentropy(const Operand& probabilities, const Operand& targets);

struct NormOptions {
  /// Any positive number, or infinity for the largest magnitude.
  double ord = 2;
  Axes axis{};
  bool keepdims = false;
};

/// The vector norm of the elements along some axes. The default is the Euclidean norm of all the elements.
Variable norm(const Operand& x, const NormOptions& options = {});

}  // namespace kroton
