// The derivatives of the solves, the triangular factorisations and the determinants.

#include "ops/matrix/derivatives.h"

#include <kroton/grad.h>
#include <kroton/indexing.h>
#include <kroton/linalg.h>
#include <kroton/losses.h>
#include <kroton/products.h>
#include <kroton/reductions.h>
#include <kroton/scan.h>

#include <cmath>

#include "ops/elementwise/scalar_op.h"
#include "ops/linalg/contraction.h"
#include "ops/matrix/linear_maps.h"
#include "ops/shape/shape_ops.h"

namespace kroton {
namespace {

Derivative spread(const Derivative& numbers) { return numbers.with_value(for_each_matrix(numbers.value)); }

Derivative sum_each_matrix(const Derivative& a) {
  return add_up(a, [](const Variable& x) { return sum(x, {.axis = {-2, -1}}); });
}

/// The lower triangle, with the diagonal halved.
Variable lower_half(const Variable& a) { return tril(a) * select(on_diagonal(a), cast(0.5, a.dtype()), 1); }

/// The determinant is linear in each row, and the cofactors of a row do not depend on that row. So this holds at any
/// matrix, and so do its derivatives. It takes a factorisation for each row.
Variable cofactors_derivative_by_rows(const Variable& a, const Variable& direction) {
  const auto add_row = [&](const ScanStep& at) {
    const Variable is_row = positions_along(a, a.ndim() - 2) == at.number;
    return StepResults{.next = at.states[0] + where(is_row, 0, cofactors(where(is_row, direction, a)))};
  };
  return scan({.states = {zeros_like(a)}, .steps = shape(a, -2)}, add_row).last[0];
}

/// The second derivative of the determinant along `direction`. It is symmetric, so it serves both modes.
Variable cofactors_derivative(const Apply& node, const Variable& direction) {
  const Variable result = node.output();
  const Variable& a = node.inputs()[0];
  const Variable inverse = transposed(unchecked_inverse(a));
  const Variable by_inverse =
      sum(direction * result, {{-2, -1}, true}) * inverse - matmul(matmul(result, transposed(direction)), inverse);
  // Its two terms cancel by a factor of up to the condition number.
  const NormOptions whole{.axis = {-2, -1}};
  const Variable limit = detail::by_precision(a.dtype(), 30, 10'000) * cast(shape(a, -1), a.dtype());
  const Variable is_accurate = norm(a, whole) * norm(inverse, whole) <= limit && isfinite(log(norm(result, whole)));
  return ifelse(all(is_accurate), by_inverse, cofactors_derivative_by_rows(a, direction));
}

struct LuParts {
  explicit LuParts(const Apply& node)
      : lower(where(on_diagonal(node.output()), 1, tril(node.output()))), upper(triu(node.output())) {}

  Variable lower;
  Variable upper;
};

Variable rows_in_order(const Variable& x, const Variable& order) {
  return take_along_axis(x, expand_dims(order, -1), -2);
}

}  // namespace

Derivative within(Part part, const Derivative& a) {
  if (part == Part::Whole) return a;
  if (!a.is_masked()) return {part == Part::Lower ? tril(a.value) : triu(a.value)};
  const Variable rows = positions_along(a.value, a.value.ndim() - 2);
  const Variable columns = positions_along(a.value, a.value.ndim() - 1);
  return chain(a, part == Part::Lower ? columns <= rows : columns >= rows);
}

// With A = L L', the lower half of L^-1 dA L^-' is L^-1 dL.
Derivative cholesky_gradient(const Pullback& pullback) {
  const Variable upper = transposed(pullback.node.output());
  const auto divided = [&](const Variable& x) { return transposed(unchecked_solve(upper, x, Part::Upper)); };
  return within(Part::Lower, by_matrices(within(Part::Lower, pullback.cotangent()), [&](const Variable& cotangent) {
                  return onto_lower_triangle(divided(divided(lower_half(matmul(upper, cotangent)))));
                }));
}

std::vector<Derivative> cholesky_tangents(const Pushforward& pushforward) {
  const Variable factor = pushforward.node.output();
  const auto divided = [&](const Variable& x) { return transposed(unchecked_solve(factor, x, Part::Lower)); };
  return {within(Part::Lower, by_matrices(within(Part::Lower, pushforward.tangent()), [&](const Variable& tangent) {
                   return matmul(factor, lower_half(divided(divided(from_lower_triangle(tangent)))));
                 }))};
}

Derivative det_gradient(const Pullback& pullback) {
  return chain(spread(pullback.cotangent()), cofactors(pullback.input(0)));
}

std::vector<Derivative> det_tangents(const Pushforward& pushforward) {
  return {sum_each_matrix(chain(pushforward.tangent(), cofactors(pushforward.input(0))))};
}

Derivative cofactors_gradient(const Pullback& pullback) {
  return by_matrices(pullback.cotangent(), [&](const Variable& x) { return cofactors_derivative(pullback.node, x); });
}

std::vector<Derivative> cofactors_tangents(const Pushforward& pushforward) {
  return {
      by_matrices(pushforward.tangent(), [&](const Variable& x) { return cofactors_derivative(pushforward.node, x); })};
}

Derivative logabsdet_gradient(const Pullback& pullback) {
  const Derivative& cotangent = pullback.cotangent();
  const Variable& a = pullback.input(0);
  // A singular matrix is no error if its result takes no part.
  Variable has_fault = pullback.input(1) == 0;
  if (cotangent.is_masked()) has_fault = has_fault && !expand_dims(is_absent(cotangent.value), -1);
  return chain(spread(cotangent), check_matrices(transposed(unchecked_inverse(a)), a, has_fault, Fault::Singular));
}

std::vector<Derivative> logabsdet_tangents(const Pushforward& pushforward) {
  // Forward mode cannot know yet whether the result will take part, so a singular matrix gives NaN instead of an error.
  const Variable slopes =
      nan_unless(!isinf(pushforward.node.output()), transposed(unchecked_inverse(pushforward.input(0))));
  return {sum_each_matrix(chain(pushforward.tangent(), slopes))};
}

// Below its diagonal, L^-1 P dA U^-1 is L^-1 dL. The rest of it is dU U^-1.
Derivative lu_gradient(const Pullback& pullback) {
  const LuParts parts(pullback.node);
  return by_matrices(pullback.cotangent(), [&](const Variable& x) {
    const Variable inner =
        tril(matmul(transposed(parts.lower), tril(x, -1)), -1) + triu(matmul(triu(x), transposed(parts.upper)));
    const Variable divided = transposed(unchecked_solve(parts.upper, transposed(inner), Part::Upper));
    return rows_in_order(unchecked_solve(parts.lower, divided, Part::Lower, true), argsort(pullback.node.output(1)));
  });
}

std::vector<Derivative> lu_tangents(const Pushforward& pushforward) {
  const LuParts parts(pushforward.node);
  return {by_matrices(pushforward.tangent(), [&](const Variable& x) {
    const Variable divided = unchecked_solve(parts.lower, rows_in_order(x, pushforward.node.output(1)), Part::Lower);
    const Variable inner = transposed(unchecked_solve(parts.upper, transposed(divided), Part::Upper, true));
    return matmul(parts.lower, tril(inner, -1)) + matmul(triu(inner), parts.upper);
  })};
}

std::vector<Derivative> solve_gradients(const Pullback& pullback, const SolveOptions& options) {
  const Variable& a = pullback.input(0);
  const Derivative of_sides = by_columns(pullback.cotangent(), [&](const Variable& x) {
    return unchecked_solve(a, x, options.part, !options.transposes);
  });
  const Derivative solutions{pullback.node.output()};
  const Derivative of_matrix =
      options.transposes ? matmul(solutions, transposed(-of_sides)) : matmul(-of_sides, transposed(solutions));
  return {sum_to(within(options.part, of_matrix), shape(a)), sum_to(of_sides, shape(pullback.input(1)))};
}

Derivative solve_tangent(const Pushforward& pushforward, const SolveOptions& options) {
  Derivative sides = pushforward.tangents[1];
  if (pushforward.tangent().defined()) {
    const Derivative used = within(options.part, pushforward.tangent());
    sides = sides + -matmul(options.transposes ? transposed(used) : used, Derivative{pushforward.node.output()});
  }
  return by_columns(sides, [&](const Variable& x) {
    return unchecked_solve(pushforward.input(0), x, options.part, options.transposes);
  });
}

}  // namespace kroton
