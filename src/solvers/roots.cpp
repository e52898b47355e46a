// `find_root` and `fixed_point`.

#include <kroton/derivatives.h>
#include <kroton/losses.h>
#include <kroton/products.h>
#include <kroton/reductions.h>

#include <cmath>

#include "ops/elementwise/scalar_op.h"
#include "ops/matrix/factorizations.h"
#include "solvers/implicit.h"

namespace kroton {
namespace {

constexpr double default_tolerance = 1e-10;

/// The value of `f` at `x`, and its Jacobian as a matrix.
Variables with_jacobian(const VectorFunction& f, const Variable& x) {
  return on_placeholders({x}, [&](const Variables& own) {
    const Variable value = f(own.front());
    const Variable slopes = jacobian(value, own.front(), {.disconnected_inputs = Policy::Ignore});
    return Variables{value, x.ndim() < 2 ? slopes : reshape(slopes, {size(own.front()), size(own.front())})};
  });
}

/// It gives infinities or NaN for a singular matrix.
Variable divided(const Variable& b, const Variable& matrix) {
  if (b.ndim() == 0) return b / matrix;
  return reshape(unchecked_solve(matrix, expand_dims(flatten(b), 1), Part::Whole), shape(b));
}

Variable solve_densely(const VectorFunction& times, const Variable& right_side, const Variables& /*captured*/) {
  return divided(right_side, with_jacobian(times, zeros_like(right_side)).back());
}

Attempt newton(const VectorFunction& f, const Variable& guess, const RootOptions& options) {
  const Tolerance tolerance(options.rtol, options.atol, guess.dtype(), default_tolerance);
  const auto step = [&](const Variables& state) {
    const auto& [x, direction, best, fraction] = std::tie(state[0], state[1], state[2], state[3]);
    const Variable trial = x + fraction * direction;
    const Variables found = with_jacobian(f, trial);
    const Variable residual = norm(found[0]);
    const Variable full_step = -divided(found[0], found[1]);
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

Attempt iterate(const VectorFunction& f, const Variable& guess, const RootOptions& options) {
  const Tolerance tolerance(options.rtol, options.atol, guess.dtype(), default_tolerance);
  const double rounding = detail::by_precision(guess.dtype(), 0x1p-22, 0x1p-51);
  const auto step = [&](const Variables& state) {
    const Variable next = f(state[0]);
    const Variable change = largest_magnitude((next - state[0]) / tolerance.at(abs(next)));
    // If the changes shrink by a rate each time, those still to come add up to change * rate / (1 - rate).
    const Variable rate = change / state[1];
    const Variable has_converged =
        (change <= 1 && change * rate <= 1 - rate) || all(abs(next - state[0]) <= rounding * abs(next));
    const Variable is_finite = all(isfinite(next));
    return Iterate{{select(is_finite, next, state[0]), change, has_converged && is_finite},
                   has_converged || !is_finite};
  };
  const Variables last = iterate_until_done({guess, cast(0, guess.dtype()), cast(false, DType::Bool)},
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
      "the iteration did not converge; the function must be a contraction near its fixed point");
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
