#pragma once

// Building blocks of the composed reductions (means, softmaxes and norms), which the stabilising rules use too.

#include <kroton/axes.h>
#include <kroton/graph.h>
#include <kroton/reductions.h>

namespace kroton {

/// How many elements go into each result of a reduction.
Variable count_along(const Variable& x, const Axes& axes);
/// The largest element that is not NaN, or -inf if there is none, with the axes kept. It takes fewer instructions than
/// `max`. Use it where a NaN reaches the result by another path.
Variable highest_number(const Variable& x, const Axes& axes);
/// Takes a result that has kept its reduced axes, and drops those axes unless the options ask to keep them.
Variable with_reduced_shape(const Variable& kept, const ReduceOptions& options);

/// Whether the node computes the number that `softmax`, `log_softmax` and `logsumexp` subtract to keep their
/// exponentials in range.
bool is_exponent_shift(const Apply& node);

/// `softmax` and `log_softmax` over any set of axes.
Variable softmax_over(const Variable& x, const Axes& axes);
Variable log_softmax_over(const Variable& x, const Axes& axes);

}  // namespace kroton
