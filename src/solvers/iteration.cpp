#include "solvers/iteration.h"

#include <kroton/assertion.h>
#include <kroton/reductions.h>
#include <kroton/scan.h>

#include <cmath>
#include <limits>

#include "graph/leaves.h"
#include "ops/control/all_members.h"
#include "ops/core/promotion.h"
#include "ops/elementwise/scalar_op.h"
#include "ops/reduce/reduce.h"
#include "ops/shape/shape_ops.h"

namespace kroton {

Variables iterate_until_done(const Variables& first, std::int64_t limit,
                             const std::function<Iterate(const Variables&)>& step, const Variable& is_done) {
  ScanOptions options{.states = first, .steps = limit};
  options.states.emplace_back(cast(is_done, DType::Bool));
  const auto body = [&](const ScanStep& at) {
    const Variable was_done = at.states.back();
    Iterate found = step(std::span(at.states).first(first.size()));
    for (std::size_t i = 0; i < first.size(); ++i) found.next[i] = where(was_done, at.states[i], found.next[i]);
    found.next.push_back(was_done || found.is_done);
    return StepResults{.next = found.next, .until = for_all_members(found.next.back())};
  };
  Variables last = scan(options, body).last;
  last.pop_back();
  return last;
}

Tolerance::Tolerance(std::optional<double> rtol, std::optional<double> atol, DType dtype, double by_default)
    : relative(rtol.value_or(detail::by_precision(dtype, 1e-5, by_default))),
      absolute(atol.value_or(detail::by_precision(dtype, 1e-5, by_default))) {
  if (!(relative >= 0 && absolute >= 0 && relative + absolute > 0 && std::isfinite(relative + absolute)))
    reject<ValueError>("the tolerances {} and {} must be finite and not negative, and not both 0", relative, absolute);
}

Variable Tolerance::at(const Variable& magnitudes) const {
  const double smallest = detail::by_precision<double>(magnitudes.dtype(), std::numeric_limits<float>::min(),
                                                       std::numeric_limits<double>::min());
  return std::max(absolute, smallest) + relative * magnitudes;
}

std::int64_t checked_limit(std::int64_t limit) {
  if (limit < 1) reject<ValueError>("the limit of steps must be at least 1, not {}", limit);
  return limit;
}

Variable largest_magnitude(const Variable& x) { return maximum(max_or_lowest(abs(x), {}), 0); }

Variable value_or_failure(const Attempt& attempt, OnFailure policy, std::string message) {
  if (policy == OnFailure::Throw) return assert_that(attempt.value, attempt.ok, std::move(message));
  return attempt.value * select(attempt.ok, cast(1, attempt.value.dtype()), std::numeric_limits<double>::quiet_NaN());
}

Closure close_like_first(const Variables& examples, const std::function<Variable(const Variables&)>& f,
                         const Origin& origin) {
  return Closure::of(examples, [&](const Variables& arguments) {
    const Variable result = f(arguments);
    const Site site(origin);
    return Variables(expect_shape(conform(result, arguments.front(), "the function's result for"),
                                  shape(arguments.front()), Failure::Kind::Shape,
                                  "the function's result has the extent {}, and its argument has {}"));
  });
}

Variable as_float_state(const Variable& x) { return is_literal(x) ? cast(x, config().floatX) : float_or_float64(x); }

}  // namespace kroton
