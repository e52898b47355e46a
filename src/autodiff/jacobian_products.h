#pragma once

// Batches of products with a Jacobian, from which dense and sparse Jacobians are both made.

#include <kroton/derivatives.h>

namespace kroton {

/// The direction that the nodes between `wrt` and `ys` require, or `Cheaper` if both directions give the same Jacobian.
Direction direction_between(const Variables& ys, const Variables& wrt);

/// The tangents of `ys`, or the gradients of `wrt`, as functions of new inputs.
struct LinearMap {
  LinearMap(const Variables& ys, const Variables& wrt, bool is_forward, Policy disconnected);

  /// `wrt` in forward mode, and `ys` in reverse mode.
  Variables seeded;
  /// For each of those, the input that stands for its derivative. It is masked.
  Variables seeds;
  /// The other list, and a derivative for each of its variables.
  Variables others;
  Variables images;
};

/// For each image, a matrix with `count` rows, in which each row is the flattened image for one seed. That seed is 1 at
/// the elements whose label is the row's number, and is absent elsewhere. `labels` has an integer vector for each seed.
std::vector<Variable> products_by_label(const LinearMap& map, const Variables& labels, const Variable& count);

}  // namespace kroton
