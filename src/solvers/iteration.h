#pragma once

// What the solvers share: a loop that runs until it is done, tolerances, and what becomes of a failure.

#include <kroton/graph.h>
#include <kroton/solvers.h>

#include "autodiff/subgraphs/closure.h"

namespace kroton {

struct Iterate {
  Variables next;
  /// A scalar bool.
  Variable is_done;
};

/// The last states of a loop of at most `limit` steps. Under `vectorize` all members step together, and those that are
/// done keep their states. No step counts if `is_done` holds from the start.
Variables iterate_until_done(const Variables& first, std::int64_t limit,
                             const std::function<Iterate(const Variables&)>& step, const Variable& is_done = false);

struct Tolerance {
  /// The default is for float64. In float32 it is 1e-5.
  Tolerance(std::optional<double> rtol, std::optional<double> atol, DType dtype, double by_default);

  /// The error that is allowed in each element. It is never 0.
  Variable at(const Variable& magnitudes) const;

  double relative;
  double absolute;
};

std::int64_t checked_limit(std::int64_t limit);
/// The largest magnitude among the elements, or 0 if there are none.
Variable largest_magnitude(const Variable& x);

enum class OnFailure : std::uint8_t { Throw, Flag };

/// The attempt's value. After a failure it throws the message, or is NaN and has derivatives that are NaN.
Variable value_or_failure(const Attempt& attempt, OnFailure policy, std::string message);

/// The closure of a user's function, whose result must be like its first argument.
/// The function is called outside any `Site`, so that errors in it name its own lines.
Closure close_like_first(const Variables& examples, const std::function<Variable(const Variables&)>& f,
                         const Origin& origin);

/// A literal becomes a `floatX`, and other integers become float64.
Variable as_float_state(const Variable& x);

}  // namespace kroton
