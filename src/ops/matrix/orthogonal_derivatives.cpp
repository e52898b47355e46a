// The derivatives of the orthogonal factorisations, and of the pseudoinverse.

#include <kroton/convolution.h>
#include <kroton/grad.h>
#include <kroton/indexing.h>
#include <kroton/products.h>

#include <cmath>

#include "ops/elementwise/scalar_op.h"
#include "ops/linalg/contraction.h"
#include "ops/matrix/derivatives.h"
#include "ops/matrix/linear_maps.h"
#include "ops/reduce/reduce.h"

namespace kroton {
namespace {

/// 1 / x, but NaN where x is no larger than the rounding of `values`. To divide by such a number would give a finite
/// but wrong derivative.
Variable inverse_above_rounding(const Variable& x, const Variable& values) {
  return reciprocal(x) * select(abs(x) <= expand_dims(rounding_of_spectrum(values), -1), cast(NAN, x.dtype()), 1);
}

/// 1 / (the column's value + `sign` times the row's value), and 0 on the diagonal.
Variable inverse_pairs(const Variable& values, int sign) {
  const Variable pairs = expand_dims(values, -2) + sign * expand_dims(values, -1);
  return inverse_above_rounding(select(on_diagonal(pairs), HUGE_VAL, pairs), values);
}
Variable inverse_gaps(const Variable& values) { return inverse_pairs(values, -1); }

/// A row of 1 / s, for the part of a change that lies outside the span of some singular vectors. It is 0 if the vectors
/// span their whole space.
Variable inverse_values(const Variable& values, const Variable& vectors) {
  const Variable is_whole = shape(vectors, -2) == shape(vectors, -1);
  return inverse_above_rounding(select(is_whole, HUGE_VAL, expand_dims(values, -2)), values);
}

Derivative as_diagonal(const Derivative& vectors, const Variable& square) {
  return vectors.defined() ? chain(vectors.with_value(expand_dims(vectors.value, -1)), on_diagonal(square)) : vectors;
}

Derivative times(const Variable& a, const Derivative& b) { return matmul(Derivative{a}, b); }
Derivative times(const Derivative& a, const Variable& b) { return matmul(a, Derivative{b}); }

Variable skew_from_lower(const Variable& a) { return tril(a, -1) - transposed(tril(a, -1)); }
Variable first_columns(const Variable& a, const Variable& count) { return a(ellipsis, slice(0, count)); }

/// The derivative of P = pinv(A) while the rank stays the same (Golub and Pereyra), with D for the transpose of dA:
/// -P D' P + P P' D (I - A P) + (I - P A) D P' P. `einsum` multiplies out each term in its cheapest order.
Variable pinv_change(const Variable& matrices, const Variable& inverses, const Variable& change) {
  // P is scaled to about 1, because P P' could overflow or underflow where the result does not.
  const Variable largest = max_or_lowest(abs(stop_gradient(inverses)), {{-2, -1}, true});
  const Variable scale = select(largest > 0, largest, 1);
  const Variable a = matrices * scale;
  const Variable p = inverses / scale;
  const Variable d = change * scale;
  const Variable left = einsum("...ab,...cb,...cd->...ad", {p, p, d});
  const Variable right = einsum("...ab,...cb,...cd->...ad", {d, p, p});
  const char* const chain_of_three = "...ab,...bc,...cd->...ad";
  return scale * (left - einsum(chain_of_three, {left, a, p}) + right - einsum(chain_of_three, {p, a, right}) -
                  einsum(chain_of_three, {p, transposed(d), p}));
}

}  // namespace

// Only the eigenvectors' derivative divides by the gaps, so the eigenvalues' derivative is finite even if some
// eigenvalues are repeated.
Derivative eigh_gradient(const Pullback& pullback) {
  const Variable vectors = pullback.node.output(1);
  const Derivative& of_values = pullback.cotangents[0];
  const Derivative& of_vectors = pullback.cotangents[1];
  if (!of_vectors.defined()) {
    return by_matrices(of_values.with_value(expand_dims(of_values.value, -2)), [&](const Variable& x) {
      return onto_lower_triangle(matmul(vectors * x, transposed(vectors)));
    });
  }
  const Derivative inner = as_diagonal(of_values, vectors) +
                           chain(times(transposed(vectors), of_vectors), inverse_gaps(pullback.node.output(0)));
  return by_matrices(
      inner, [&](const Variable& x) { return onto_lower_triangle(matmul(matmul(vectors, x), transposed(vectors))); });
}

std::vector<Derivative> eigh_tangents(const Pushforward& pushforward) {
  const Variable vectors = pushforward.node.output(1);
  const Derivative inner = by_matrices(within(Part::Lower, pushforward.tangent()), [&](const Variable& tangent) {
    return matmul(transposed(vectors), matmul(from_lower_triangle(tangent), vectors));
  });
  return {inner.with_value(diagonal(inner.value)),
          times(vectors, chain(inner, inverse_gaps(pushforward.node.output(0))))};
}

// Let B be the first k columns of dA, divided by those of R. Q' dQ is skew, and equals Q' B below the diagonal.
std::vector<Derivative> qr_tangents(const Pushforward& pushforward) {
  const Variable q = pushforward.node.output(0);
  const Variable r = pushforward.node.output(1);
  const Variable& change = pushforward.tangent().value;
  const Variable count = shape(q, -1);
  const Variable b =
      transposed(unchecked_solve(first_columns(r, count), transposed(first_columns(change, count)), Part::Upper, true));
  const Variable inside = matmul(transposed(q), b);
  const Variable turn = skew_from_lower(inside);
  const auto where_present = [&](const Variable& x) {
    return by_matrices(pushforward.tangent(), [&](const Variable&) { return x; });
  };
  return {where_present(b + matmul(q, turn - inside)),
          within(Part::Upper, where_present(matmul(transposed(q), change) - matmul(turn, r)))};
}

Derivative qr_gradient(const Pullback& pullback) {
  const Variable q = pullback.node.output(0);
  const Variable r = pullback.node.output(1);
  const Variable count = shape(q, -1);
  // From the gradient of B to that of A.
  const auto through_b = [&](const Variable& x) {
    std::vector<PadWidth> widths(q.ndim(), {0, 0});
    widths.back() = {0, shape(r, -1) - count};
    const Variable first = transposed(unchecked_solve(first_columns(r, count), transposed(x), Part::Upper));
    return specify_shape(pad(first, widths), shape(pullback.input(0)));
  };
  Derivative through_q = by_matrices(pullback.cotangents[0], [&](const Variable& x) {
    const Variable inside = matmul(transposed(q), x);
    return through_b(x + matmul(q, tril(inside - transposed(inside), -1) - inside));
  });
  if (!pullback.cotangents[1].defined()) return through_q;
  return through_q + by_matrices(within(Part::Upper, pullback.cotangents[1]), [&](const Variable& x) {
           const Variable turn = matmul(x, transposed(r));
           return matmul(q, x) + through_b(matmul(q, tril(transposed(turn) - turn, -1)));
         });
}

// Let P = U' dA V. Its diagonal is ds. Its symmetric part turns U and V alike, and its skew part turns them against
// each other.
std::vector<Derivative> svd_tangents(const Pushforward& pushforward) {
  const Variable u = pushforward.node.output(0);
  const Variable values = pushforward.node.output(1);
  const Variable v = transposed(pushforward.node.output(2));
  const Derivative& change = pushforward.tangent();
  const Derivative along_v = by_matrices(change, [&](const Variable& x) { return matmul(x, v); });
  const Derivative along_u = by_matrices(change, [&](const Variable& x) { return matmul(transposed(x), u); });
  const Derivative inner = by_matrices(along_v, [&](const Variable& x) { return matmul(transposed(u), x); });
  const Derivative alike = chain(inner + transposed(inner), inverse_gaps(values) / 2);
  const Derivative against = chain(inner + -transposed(inner), inverse_pairs(values, 1) / 2);
  return {times(u, alike + against) + chain(along_v + -times(u, inner), inverse_values(values, u)),
          inner.with_value(diagonal(inner.value)),
          transposed(times(v, alike + -against) +
                     chain(along_u + -times(v, transposed(inner)), inverse_values(values, v)))};
}

Derivative svd_gradient(const Pullback& pullback) {
  const Variable u = pullback.node.output(0);
  const Variable values = pullback.node.output(1);
  const Variable v = transposed(pullback.node.output(2));
  const Derivative& of_values = pullback.cotangents[1];
  Derivative gradient;
  if (of_values.defined()) {
    gradient = by_matrices(of_values.with_value(expand_dims(of_values.value, -2)),
                           [&](const Variable& x) { return matmul(u * x, transposed(v)); });
  }
  Derivative alike;
  Derivative against;
  for (const bool is_left : {true, false}) {
    const Derivative& given = pullback.cotangents[is_left ? 0 : 2];
    if (!given.defined()) continue;
    const Derivative of_vectors = is_left ? given : transposed(given);
    const Variable& vectors = is_left ? u : v;
    const Derivative inside = times(transposed(vectors), of_vectors);
    alike = alike + inside;
    against = against + (is_left ? inside : -inside);
    const Derivative outside = chain(of_vectors + -times(vectors, inside), inverse_values(values, vectors));
    gradient = gradient + (is_left ? times(outside, transposed(v)) : times(u, transposed(outside)));
  }
  if (!alike.defined()) return gradient;
  alike = chain(alike, inverse_gaps(values) / 2);
  against = chain(against, inverse_pairs(values, 1) / 2);
  return gradient + by_matrices(alike + transposed(alike) + against + -transposed(against),
                                [&](const Variable& x) { return matmul(u, matmul(x, transposed(v))); });
}

std::vector<Derivative> pinv_tangents(const Pushforward& pushforward) {
  return {by_matrices(pushforward.tangent(), [&](const Variable& x) {
    return pinv_change(pushforward.input(0), pushforward.node.output(), transposed(x));
  })};
}

// The transpose of the derivative at A is the derivative at A'.
Derivative pinv_gradient(const Pullback& pullback) {
  return by_matrices(pullback.cotangent(), [&](const Variable& x) {
    return pinv_change(transposed(pullback.input(0)), transposed(pullback.node.output()), transposed(x));
  });
}

}  // namespace kroton
