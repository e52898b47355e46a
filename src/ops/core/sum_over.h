#pragma once

// The lowering of a sum of terms, which products, convolutions and pooling have in common.

#include "ops/core/lowering.h"

namespace kroton {

/// A term of a sum, given the position of the result's element and the position among the summed extents.
using Term = std::function<Scalar(const Scalars& at, const Scalars& over)>;

/// An array of `shape`, each of whose elements adds up a term for every point of `summed`.
Array sum_over(Lowering& lowering, const Scalars& shape, const Scalars& summed, const Term& term);

}  // namespace kroton
