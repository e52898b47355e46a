// `find_root` and `fixed_point`.

#include <kroton/losses.h>
#include <kroton/products.h>
#include <kroton/reductions.h>

#include <cmath>

#include "ops/elementwise/scalar_op.h"
#include "solvers/dense.h"
#include "solvers/implicit.h"

namespace kroton {
namespace {

constexpr double default_tolerance = 1e-10;

/// The value of `f` at `x`, and its Jacobian.
Variables with_jacobian(const VectorFunction& f, const Variable& x) {
  return on_placeholders({x}, [&](const Variables& own) {
    const Variable value = f(own.front());
    return Variables{value, square_jacobian(value, own.front())};
  });
}

Variable solve_densely(const VectorFunction& times, const Variable& right_side, const Variables& /*captured*/) {
  return divided_by_matrix(right_side, with_jacobian(times, zeros_like(right_side)).back());
}

Attempt newton(const VectorFunction& f, const Variable& guess, const RootOptions& options) {
  const Tolerance tolerance(options.rtol, options.atol, guess.dtype(), default_tolerance);
  const auto step = [&](const Variables& state) {
    const auto& [x, direction, best, fraction] = std::tie(state[0], state[1], state[2], state[3]);
    const Variable trial = x + fraction * direction;
    const Variables found = with_jacobian(f, trial);
    const Variable residual = norm(found[0]);
    const Variable full_step = -divided_by_matrix(found[0], found[1]);
    const Variable is_regular = all(isfinite(full_step)) && all(isfinite(found[1]));
    // Where the Jacobian is singular, go down the slope of the norm instead.
    const Variable slope = reshape(dot(guess.ndim() == 0 ? found[0] : flatten(found[0]), found[1]), shape(x));
    const Variable next_direction = select(is_regular, full_step, -square(residual / norm(slope)) * slope);

    // Near a pole the steps are short too, but there they grow.
    const Variable is_close = is_regular && all(abs(full_step) <= tolerance.at(abs(trial))) &&
                              largest_magnitude(full_step) <= largest_magnitude(direction);
    const Variable has_converged = residual == 0 || is_close;
    const Variable improves = isfinite(residual) && residual <= (1 - 1e-4 * fraction) * best;
    const Variable is_stuck = select(improves, !all(isfinite(next_direction)), fraction < 0x1p-40);
    const Variable is_done = has_converged || is_stuck;
    return Iterate{{select(is_close, trial + full_step, select(improves || has_converged, trial, x)),
                    select(is_done, 0, select(improves, next_direction, direction)), select(improves, residual, best),
                    select(improves, 1, fraction / 2), has_converged},
                   is_done};
  };
  const Variables first{guess, zeros_like(guess), cast(HUGE_VAL, guess.dtype()), cast(1, guess.dtype()),
                        cast(false, DType::Bool)};
  const Variables last = iterate_until_done(first, checked_limit(options.max_iterations.value_or(200)), step);
  return {last.front(), last.back()};
}

Attempt find_root(const VectorFunction& f, const Operand& guess, const RootOptions& options, OnFailure policy) {
  const Origin origin{guess.where(), "find_root"};
  const Variable start = as_float_state(guess);
  const Closure residual = close_like_first({start}, [&](const Variables& x) { return f(x[0]); }, origin);
  const Site site(origin);
  const auto at = [&](const Variable& x) { return residual(joined({x}, residual.captured)).front(); };
  return with_implicit_derivatives(newton(at, start, options), residual, solve_densely, policy,
                                   "Newton's method did not converge; try another guess, or try_find_root");
}

/// Changes are measured in tolerances. Each is compared with a *mark*: an earlier step, which is replaced when the
/// change has halved or the estimate has moved by a whole tolerance.
Attempt iterate(const VectorFunction& f, const Variable& guess, const RootOptions& options) {
  const Tolerance tolerance(options.rtol, options.atol, guess.dtype(), default_tolerance);
  const double rounding = detail::by_precision(guess.dtype(), 0x1p-23, 0x1p-52);
  const auto step = [&](const Variables& state) {
    const auto& [x, mark, marked_change, steps_since] = std::tie(state[0], state[1], state[2], state[3]);
    const Variable next = f(x);
    const Variable allowed = tolerance.at(abs(next));
    const Variable change = largest_magnitude((next - x) / allowed);
    const Variable drift = largest_magnitude((next - mark) / allowed);
    const Variable noise = rounding * largest_magnitude(next / allowed);
    // If each change is smaller by a fraction g, those still to come add up to under change / g. The fall since the
    // mark bounds g from below.
    const Variable is_close = change * marked_change * steps_since < marked_change - change - noise;
    // Rounding may keep it moving to and fro for ever.
    const Variable hovers = change <= 1 && drift <= 1 && 4 * drift <= steps_since * change;
    const Variable is_finite = all(isfinite(next));
    const Variable has_converged = is_finite && (is_close || hovers || change == 0);
    const Variable marks = 2 * change <= marked_change || marked_change == 0 || drift > 1;
    return Iterate{{select(is_finite, next, x), select(marks, next, mark), select(marks, change, marked_change),
                    select(marks, 1, steps_since + 1), has_converged},
                   has_converged || !is_finite};
  };
  const Variable zero = cast(0, guess.dtype());
  const Variables last = iterate_until_done({guess, guess, zero, zero, cast(false, DType::Bool)},
                                            checked_limit(options.max_iterations.value_or(10'000)), step);
  return {last.front(), last.back()};
}

Attempt fixed_point(const VectorFunction& f, const Variable& guess, const RootOptions& options, OnFailure policy,
                    const Origin& origin) {
  const Closure map = close_like_first({guess}, [&](const Variables& x) { return f(x[0]); }, origin);
  const Site site(origin);
  Closure residual = map;
  residual.results = {map.results.front() - map.parameters.front()};
  // The derivative is a fixed point too. It is scaled so that the tolerance means the same for a derivative of any
  // size.
  const auto solver = [=](const VectorFunction& times, const Variable& right_side, const Variables& /*captured*/) {
    const Variable largest = stop_gradient(largest_magnitude(right_side));
    const Variable scale = select(largest > 0, largest, 1);
    const Variable scaled = right_side / scale;
    const RootOptions own{options.rtol, options.rtol == 0 ? options.atol : options.rtol, options.max_iterations};
    const Attempt found =
        fixed_point([&](const Variable& u) { return u - times(u) + scaled; }, scaled, own, policy, Site::current());
    return value_or_failure(found, OnFailure::Flag, {}) * scale;
  };
  const auto at = [&](const Variable& x) { return map(joined({x}, map.captured)).front(); };
  return with_implicit_derivatives(
      iterate(at, guess, options), residual, solver, policy,
      "the iteration did not converge within max_iterations; the function must be a contraction near its fixed point");
}

}  // namespace

Variable find_root(const VectorFunction& f, const Operand& guess, const RootOptions& options) {
  return find_root(f, guess, options, OnFailure::Throw).value;
}

Attempt try_find_root(const VectorFunction& f, const Operand& guess, const RootOptions& options) {
  return find_root(f, guess, options, OnFailure::Flag);
}

Variable fixed_point(const VectorFunction& f, const Operand& guess, const RootOptions& options) {
  return fixed_point(f, as_float_state(guess), options, OnFailure::Throw, {guess.where(), "fixed_point"}).value;
}

Attempt try_fixed_point(const VectorFunction& f, const Operand& guess, const RootOptions& options) {
  return fixed_point(f, as_float_state(guess), options, OnFailure::Flag, {guess.where(), "fixed_point"});
}

}  // namespace kroton
