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

/// A masked tensor for each of `numbers`, of the shape of `labels`. It is 1 where the label is that number, and absent
/// elsewhere.
Variable seeds_where(const Variable& labels, const Variable& numbers, DType dtype);

/// For each image, a matrix of `count` rows, each of which is the flattened image for one set of seeds. `seeds_for`
/// gets a vector of some rows' numbers, and gives a batch for each of the map's seeds.
std::vector<Variable> products_in_chunks(const LinearMap& map, const Variable& count,
                                         const std::function<Variables(const Variable& numbers)>& seeds_for);

}  // namespace kroton
