// Powers, exponentials and products of matrices, which are composed from other ops.

#include <kroton/grad.h>
#include <kroton/indexing.h>
#include <kroton/linalg.h>
#include <kroton/products.h>
#include <kroton/scan.h>

#include "graph/diagnostics.h"
#include "graph/site.h"
#include "ops/core/promotion.h"
#include "ops/elementwise/scalar_op.h"
#include "ops/matrix/factorizations.h"
#include "ops/reduce/reduce.h"
#include "ops/shape/shape_ops.h"

namespace kroton {
namespace {

/// exp(a) - I, by the diagonal Padé approximant of degree 7 or 13.
Variable pade_approximant(const Variable& a, int degree) {
  std::vector<double> c{1};
  for (int k = 1; k <= degree; ++k) c.push_back(c.back() * (degree - k + 1) / (k * (2 * degree - k + 1)));
  const Variable a2 = matmul(a, a);
  const Variable a4 = matmul(a2, a2);
  const Variable a6 = matmul(a4, a2);
  const auto three_terms = [&](int first) { return c[first] * a2 + c[first + 2] * a4 + c[first + 4] * a6; };
  const auto every_other_term = [&](int first) {
    const Variable low = c[first] * identity_like(a) + three_terms(first + 2);
    return degree > 7 ? low + matmul(a6, three_terms(first + 8)) : low;
  };
  const Variable odd = matmul(a, every_other_term(1));
  // (even + odd) / (even - odd) - I
  return 2 * unchecked_solve(every_other_term(0) - odd, odd, Part::Whole);
}

/// Squares a matrix that is held in three parts: the elements off its diagonal, its diagonal, and its diagonal minus 1.
/// The last keeps the digits of a slow rate beside a fast one, which adding the identity would round away.
Variables square_in_parts(const Variables& parts) {
  const Variable& outside = parts[0];
  const Variable& on = parts[1];
  const Variable product = matmul(outside, outside);
  const Variable added = expand_dims(diagonal(product), -1);
  const Variable whole = on * on + added;
  const Variable offset = parts[2] * (1 + on) + added;
  const Variable is_near_one = abs(offset) < 0.5;
  return {where(on_diagonal(product), 0, product + outside * (on + matrix_transpose(on))),
          where(is_near_one, 1 + offset, whole), where(is_near_one, offset, whole - 1)};
}

}  // namespace

// Scaling and squaring, with the degrees and the bounds on the norm of Higham (2005).
Variable expm(const Operand& a) {
  const Site site(a, "expm");
  const Variable matrices = as_square(as_float_matrices(a));
  const Variable norms = max_or_lowest(sum(abs(stop_gradient(matrices)), {-2, true}), {-1, true});
  const Variable excess = norms / detail::by_precision(matrices.dtype(), 3.92, 5.37);
  const Variable squarings = stop_gradient(ceil(log2(select(excess > 1 && isfinite(excess), excess, 1))));
  const Variable root = pade_approximant(matrices * exp2(-squarings), detail::by_precision(matrices.dtype(), 7, 13));
  const Variable steps = cast(maximum(max_or_lowest(squarings, {}), 0), DType::Int64);
  const auto square = [&](const ScanStep& at) {
    Variables next = square_in_parts(at.states);
    for (std::size_t i = 0; i < next.size() && a.ndim() > 2; ++i)
      next[i] = where(at.number < squarings, next[i], at.states[i]);
    return StepResults{.next = next};
  };
  const Variable is_on = on_diagonal(root);
  const Variable offset = expand_dims(diagonal(root), -1);
  const Variables parts = scan({.states = {where(is_on, 0, root), 1 + offset, offset}, .steps = steps}, square).last;
  return where(is_on, parts[1], parts[0]);
}

Variable matrix_power(const Operand& a, std::int64_t exponent) {
  const Site site(a, "matrix_power");
  Variable base = exponent < 0 ? inv(a) : as_square(a);
  if (exponent == 0) return broadcast_to(identity_like(base), shape(base));
  Variable power;
  for (; exponent != 0; exponent /= 2) {
    if (exponent % 2 != 0) power = power.defined() ? matmul(power, base) : base;
    base = matmul(base, base);
  }
  return power;
}

Variable kron(const Operand& a, const Operand& b) {
  const Site site(a, "kron");
  const int rank = std::max(a.ndim(), b.ndim());
  if (a.ndim() == 0 || b.ndim() == 0) return a * b;
  // Each axis of `a` goes just before the same axis of `b`. An axis that only one of them has needs no partner.
  std::vector<int> of_a;
  std::vector<int> of_b;
  Extents extents;
  for (int back = rank; back > 0; --back) {
    Variable extent = 1;
    for (const bool is_a : {true, false}) {
      const Variable& x = is_a ? a : b;
      if (back > x.ndim()) continue;
      (is_a ? of_a : of_b).push_back(x.ndim() - back);
      (is_a ? of_b : of_a).push_back('x');
      extent = extent * shape(x, -back);
    }
    extents.push_back(extent);
  }
  return reshape(dimshuffle(a, of_a) * dimshuffle(b, of_b), extents);
}

Variable cross(const Operand& a, const Operand& b) {
  const Site site(a, "cross");
  const auto coordinates = [](const Variable& x) {
    if (x.ndim() == 0) reject<ShapeError>("{} is not a vector", x);
    const Variable vectors = expect_extent(x, -1, 3, "the last axis has an extent of {}, and not {}");
    return std::array{vectors(ellipsis, 0), vectors(ellipsis, 1), vectors(ellipsis, 2)};
  };
  const std::array u = coordinates(a);
  const std::array v = coordinates(b);
  return stack({u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]}, {.axis = -1});
}

}  // namespace kroton
