// The method of conjugate gradients, with a preconditioner.

#include <kroton/grad.h>
#include <kroton/losses.h>
#include <kroton/reductions.h>

#include "autodiff/differentiation.h"
#include "ops/elementwise/scalar_op.h"
#include "solvers/implicit.h"

namespace kroton {
namespace {

Attempt iterate(const VectorFunction& times, const VectorFunction& precondition, const Variable& b,
                const ConjugateGradientOptions& options) {
  const double tolerance = Tolerance(options.rtol, 0, b.dtype(), 1e-10).relative;
  // The system is scaled so that no square overflows or underflows. If b is 0, so is the solution.
  const Variable length = norm(b);
  const Variable scale = select(length > 0, length, 1);
  const Variable guess = options.guess.defined() ? conform_derivative(options.guess, b, "the guess for") : Variable();
  const Variable start = guess.defined() ? select(length > 0, guess / scale, 0) : zeros_like(b);
  const Variable first_residual = guess.defined() ? b / scale - times(start) : b / scale;
  const Variable first_direction = precondition(first_residual);
  const auto is_small = [&](const Variable& residual) { return sum(square(residual)) <= tolerance * tolerance; };

  const auto step = [&](const Variables& state) {
    const auto& [x, residual, direction, weight, count] = std::tie(state[0], state[1], state[2], state[3], state[4]);
    const Variable image = times(direction);
    const Variable curvature = sum(direction * image);
    const Variable is_definite = curvature > 0 && weight > 0;
    const Variable distance = select(is_definite, weight / curvature, 0);
    const Variable next_residual = residual - distance * image;
    const Variable preconditioned = precondition(next_residual);
    const Variable next_weight = sum(next_residual * preconditioned);
    const Variable has_converged = is_small(next_residual);
    const Variable is_too_long = options.max_iterations ? Variable(false) : count + 1 >= 10 * size(b);
    return Iterate{{x + distance * direction, next_residual, preconditioned + next_weight / weight * direction,
                    next_weight, count + 1, has_converged},
                   has_converged || !is_definite || is_too_long};
  };
  const Variable is_solved = is_small(first_residual);
  const Variables last = iterate_until_done(
      {start, first_residual, first_direction, sum(first_residual * first_direction), cast(0, DType::Int64), is_solved},
      checked_limit(options.max_iterations.value_or(max_elements)), step, is_solved);
  return {last.front() * scale, last.back()};
}

Attempt solve(const VectorFunction& apply, const Variable& b, const ConjugateGradientOptions& options, OnFailure policy,
              const Origin& origin) {
  const auto closed = [&](const VectorFunction& f) {
    return close_like_first({b}, [&](const Variables& x) { return f(x[0]); }, origin);
  };
  const Closure matrix = closed(apply);
  const Closure inverse = closed(options.preconditioner ? options.preconditioner : [](const Variable& x) { return x; });
  const Site site(origin);
  const auto times = [&](const Variable& x) { return matrix(joined({x}, matrix.captured)).front(); };
  const Attempt found =
      iterate(times, [&](const Variable& x) { return inverse(joined({x}, inverse.captured)).front(); }, b, options);

  // What the preconditioner has captured goes along as further parameters, which the residual ignores.
  Closure residual = Closure::of({b}, [&](const Variables& x) { return Variables(b - times(x[0])); });
  for (const Variable& variable : inverse.captured) {
    residual.captured.push_back(is_float(variable.dtype()) ? stop_gradient(variable) : variable);
    residual.parameters.push_back(input(variable.type()));
  }
  const auto solver = [policy, preconditioner = Closure(inverse.parameters, inverse.results), rtol = options.rtol,
                       limit = options.max_iterations](const VectorFunction& own_times, const Variable& right_side,
                                                       const Variables& captured) {
    const auto precondition = [&](const Variable& x) {
      return preconditioner(joined({x}, std::span(captured).last(preconditioner.parameters.size() - 1))).front();
    };
    return value_or_failure(solve(own_times, right_side, {{}, precondition, rtol, limit}, policy, Site::current()),
                            OnFailure::Flag, {});
  };
  return with_implicit_derivatives(
      found, residual, solver, policy,
      "conjugate gradients did not converge; the operator must be symmetric and positive definite");
}

}  // namespace

Variable conjugate_gradient(const VectorFunction& apply, const Operand& b, const ConjugateGradientOptions& options) {
  return solve(apply, as_float_state(b), options, OnFailure::Throw, {b.where(), "conjugate_gradient"}).value;
}

Attempt try_conjugate_gradient(const VectorFunction& apply, const Operand& b, const ConjugateGradientOptions& options) {
  return solve(apply, as_float_state(b), options, OnFailure::Flag, {b.where(), "conjugate_gradient"});
}

}  // namespace kroton
