#pragma once

#include <kroton/axes.h>
#include <kroton/graph.h>
#include <kroton/reductions.h>

namespace kroton {

/// How many elements go into each result of a reduction.
Variable count_along(const Variable& x, const Axes& axes);
/// The largest element that is not NaN, or else -inf, with the axes kept. It takes fewer instructions than `max`, and
/// serves where a NaN reaches the result by another way.
Variable highest_number(const Variable& x, const Axes& axes);
/// A result that has kept its reduced axes, in the shape that the options ask for.
Variable with_reduced_shape(const Variable& kept, const ReduceOptions& options);

/// Whether the node gives the number that `softmax` and its kin subtract, to keep their exponentials in range.
bool is_exponent_shift(const Apply& node);

/// `softmax` and `log_softmax` over any set of axes.
Variable softmax_over(const Variable& x, const Axes& axes);
Variable log_softmax_over(const Variable& x, const Axes& axes);

}  // namespace kroton
