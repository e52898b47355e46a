#include "ops/linalg/linalg_derivatives.h"

#include <kroton/assertion.h>
#include <kroton/linalg.h>
#include <kroton/losses.h>
#include <kroton/products.h>
#include <kroton/reductions.h>

#include <cmath>
#include <limits>

#include "ops/elementwise/scalar_op.h"
#include "ops/linalg/contraction.h"
#include "ops/linalg/matrices.h"
#include "ops/reduce/reduce.h"
#include "ops/shape/shape_ops.h"

namespace kroton {
namespace {

using dense::Part;
using LinearMap = std::function<Variable(const Variable&)>;

constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

Variable transposed(const Variable& a) { return matrix_transpose(a); }
/// Reshapes one number for each matrix so that the numbers broadcast against the matrices.
Variable for_each_matrix(const Variable& numbers) { return expand_dims(expand_dims(numbers, -1), -1); }
Derivative for_each_matrix(const Derivative& numbers) { return numbers.with_value(for_each_matrix(numbers.value)); }

Derivative sum_each_matrix(const Derivative& a) {
  return add_up(a, [](const Variable& x) { return sum(x, {.axis = {-2, -1}}); });
}

/// Applies a linear map that mixes the elements along `axes`. A result is absent if all the mixed elements are absent.
Derivative mixed_along(const Axes& axes, const Derivative& a, const LinearMap& map) {
  const Derivative result{map(a.value)};
  return a.is_masked() ? only_where(any(!is_absent(a.value), {axes, true}), result, a.masking) : result;
}
Derivative by_matrices(const Derivative& a, const LinearMap& map) { return mixed_along({-2, -1}, a, map); }
Derivative by_columns(const Derivative& a, const LinearMap& map) { return mixed_along(-2, a, map); }

/// The same part of the transposed matrix.
Part mirrored(Part part) {
  if (part == Part::Whole) return part;
  return part == Part::Lower ? Part::Upper : Part::Lower;
}

/// Leaves out the elements that lie outside the triangle that `part` names.
Derivative within(Part part, const Derivative& a) {
  if (part == Part::Whole) return a;
  if (!a.is_masked()) return {part == Part::Lower ? tril(a.value) : triu(a.value)};
  const Variable rows = positions_along(a.value, a.value.ndim() - 2);
  const Variable columns = positions_along(a.value, a.value.ndim() - 1);
  return chain(a, part == Part::Lower ? columns <= rows : columns >= rows);
}

/// The symmetric matrix that a lower triangle stands for, and the transpose of that map.
Variable from_lower_triangle(const Variable& a) { return tril(a) + transposed(tril(a, -1)); }
Variable onto_lower_triangle(const Variable& a) { return tril(a) + tril(transposed(a), -1); }

/// The lower triangle, with the diagonal halved.
Variable lower_half(const Variable& a) { return tril(a) * select(on_diagonal(a), cast(0.5, a.dtype()), 1); }

/// The transposed inverse, or NaN for the matrices that are skipped.
Variable logabsdet_slopes(const Variable& a, const Variable& is_skipped) {
  const Variable skips = for_each_matrix(is_skipped);
  const Variable inverse = transposed(inv(select(skips, cast(on_diagonal(a), a.dtype()), a)));
  return inverse * select(skips, cast(not_a_number, a.dtype()), 1);
}

/// The second derivative of the determinant along `direction`. It is symmetric, so it serves both modes.
Variable cofactors_derivative(const Apply& node, const Variable& direction) {
  const Variable result = node.output();
  const Variable& a = node.inputs()[0];
  const Variable unchecked = transposed(inv(a));
  // The two terms cancel by a factor of up to the condition number. Past this bound, most of the digits would be lost.
  const double worst_condition = detail::by_precision(a.dtype(), 4e4, 3e10);
  const NormOptions whole{.axis = {-2, -1}};
  const Variable inverse = assert_that(unchecked, !(norm(a, whole) * norm(unchecked, whole) > worst_condition),
                                       "the matrix is too near singular for a second derivative");
  return sum(direction * result, {{-2, -1}, true}) * inverse - matmul(matmul(result, transposed(direction)), inverse);
}

/// 1 / (the column's eigenvalue - the row's eigenvalue), and 0 on the diagonal. It is NaN for two eigenvalues that
/// differ only by rounding. Their eigenvectors have no derivative, and dividing by such a gap would give a finite but
/// wrong derivative.
Variable inverse_gaps(const Apply& eigh) {
  const Variable values = eigh.output(0);
  const Variable gaps =
      select(on_diagonal(eigh.output(1)), HUGE_VAL, expand_dims(values, -2) - expand_dims(values, -1));
  // The error of an eigenvalue is a few roundings of the largest eigenvalue. A float32 matrix is factorised in float64,
  // so it needs less allowance.
  const double rounding = detail::by_precision<double>(values.dtype(), 16 * std::numeric_limits<float>::epsilon(),
                                                       1024 * std::numeric_limits<double>::epsilon());
  const Variable largest = for_each_matrix(max_or_lowest(abs(values), {.axis = -1}));
  const Variable is_repeated = abs(gaps) <= rounding * sqrt(cast(shape(values, -1), values.dtype())) * largest;
  return reciprocal(gaps) * select(is_repeated, cast(not_a_number, gaps.dtype()), 1);
}

}  // namespace

// With A = L L', the lower half of L^-1 dA L^-' is L^-1 dL.
Derivative cholesky_gradient(const Pullback& pullback) {
  const Variable upper = transposed(pullback.node.output());
  const auto divided = [&](const Variable& x) { return transposed(solve_matrices(upper, x, Part::Upper)); };
  return within(Part::Lower, by_matrices(within(Part::Lower, pullback.cotangent()), [&](const Variable& cotangent) {
                  return onto_lower_triangle(divided(divided(lower_half(matmul(upper, cotangent)))));
                }));
}

std::vector<Derivative> cholesky_tangents(const Pushforward& pushforward) {
  const Variable factor = pushforward.node.output();
  const auto divided = [&](const Variable& x) { return transposed(solve_matrices(factor, x, Part::Lower)); };
  return {within(Part::Lower, by_matrices(within(Part::Lower, pushforward.tangent()), [&](const Variable& tangent) {
                   return matmul(factor, lower_half(divided(divided(from_lower_triangle(tangent)))));
                 }))};
}

Derivative det_gradient(const Pullback& pullback) {
  return chain(for_each_matrix(pullback.cotangent()), cofactors(pullback.input(0)));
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
  // A singular matrix whose result takes no part must not be inverted.
  return chain(for_each_matrix(cotangent),
               cotangent.is_masked() ? logabsdet_slopes(a, is_absent(cotangent.value)) : transposed(inv(a)));
}

std::vector<Derivative> logabsdet_tangents(const Pushforward& pushforward) {
  // Forward mode cannot know yet whether the result will take part, so a singular matrix gives NaN instead of an error.
  const Variable slopes = logabsdet_slopes(pushforward.input(0), isinf(pushforward.node.output()));
  return {sum_each_matrix(chain(pushforward.tangent(), slopes))};
}

// Only the eigenvectors' derivative divides by the gaps, so the eigenvalues' derivative is finite even if some
// eigenvalues are repeated.
Derivative eigh_gradient(const Pullback& pullback) {
  const Variable vectors = pullback.node.output(1);
  Derivative inner;
  if (const Derivative& of_values = pullback.cotangents[0]; of_values.defined())
    inner = chain(of_values.with_value(expand_dims(of_values.value, -1)), on_diagonal(vectors));
  if (const Derivative& of_vectors = pullback.cotangents[1]; of_vectors.defined())
    inner = inner + chain(matmul(Derivative{transposed(vectors)}, of_vectors), inverse_gaps(pullback.node));
  return by_matrices(
      inner, [&](const Variable& x) { return onto_lower_triangle(matmul(matmul(vectors, x), transposed(vectors))); });
}

std::vector<Derivative> eigh_tangents(const Pushforward& pushforward) {
  const Variable vectors = pushforward.node.output(1);
  const Derivative inner = by_matrices(within(Part::Lower, pushforward.tangent()), [&](const Variable& tangent) {
    return matmul(transposed(vectors), matmul(from_lower_triangle(tangent), vectors));
  });
  return {inner.with_value(diagonal(inner.value)),
          matmul(Derivative{vectors}, chain(inner, inverse_gaps(pushforward.node)))};
}

std::vector<Derivative> solve_gradients(const Pullback& pullback, Part part) {
  const Variable& a = pullback.input(0);
  const Derivative of_sides = by_columns(
      pullback.cotangent(), [&](const Variable& x) { return solve_matrices(transposed(a), x, mirrored(part)); });
  const Derivative of_matrix = within(part, -matmul(of_sides, Derivative{transposed(pullback.node.output())}));
  return {sum_to(of_matrix, shape(a)), sum_to(of_sides, shape(pullback.input(1)))};
}

Derivative solve_tangent(const Pushforward& pushforward, Part part) {
  Derivative sides = pushforward.tangents[1];
  if (const Derivative& of_matrix = pushforward.tangents[0]; of_matrix.defined())
    sides = sides + -matmul(within(part, of_matrix), Derivative{pushforward.node.output()});
  return by_columns(sides, [&](const Variable& x) { return solve_matrices(pushforward.input(0), x, part); });
}

}  // namespace kroton
