// Functions of a symmetric matrix, with derivatives that hold at repeated eigenvalues.
//
// The eigenvectors have no derivative there, so they are held constant. Let E be the change of the matrix, in their
// basis. The function's Taylor series in that basis is
//
//   diag(f(x)) + f[x_i, x_j] E_ij + sum over k of f[x_i, x_k, x_j] E_ik E_kj + ...
//
// with the divided differences of f at the eigenvalues x (Daleckii and Krein). E is 0, and yet carries the derivatives
// of the matrix. So the series has the function's first two derivatives, also in anything that f captures.

#include <kroton/grad.h>
#include <kroton/linalg.h>
#include <kroton/products.h>
#include <kroton/reductions.h>

#include "autodiff/differentiation.h"
#include "autodiff/vectorize.h"
#include "codegen/math/floats.h"
#include "graph/diagnostics.h"
#include "graph/site.h"
#include "graph/traversal.h"
#include "ops/core/axes.h"
#include "ops/elementwise/scalar_op.h"
#include "ops/elementwise/surrogates.h"
#include "ops/matrix/matrices.h"

namespace kroton {
namespace {

/// Zeros, whose first `order` derivatives are 0 too. A further derivative is an error.
Variable missing_terms(const Variable& x, int order) {
  const auto times_slope = [order](const Variable& at, const Variable& given) {
    if (order == 0) reject<GradientError>("a function of a symmetric matrix has only first and second derivatives");
    return absorbing_mul(given, missing_terms(at, order - 1));
  };
  return custom_grad(
      zeros_like(x), Variables(x),
      [=](const Variables& at, const Variable&, const Variable& given) { return Variables(times_slope(at[0], given)); },
      [=](const Variables& at, const Variable&, const Variables& given) { return times_slope(at[0], given[0]); });
}

// The three places of a matrix in the sum over i, k and j.
Variable at_ik(const Variable& x) { return expand_dims(x, -1); }
Variable at_kj(const Variable& x) { return expand_dims(x, -3); }
Variable at_ij(const Variable& x) { return expand_dims(x, -2); }

/// The term of second order. Its value and its first derivatives are 0, so a first derivative never computes the
/// second differences, which are as many as the side cubed.
Variable quadratic_term(const Variable& differences, const Variable& change) {
  const auto gradients = [](const Variables& inputs, const Variable&, const Variable& given) {
    const Variable weights = inputs[0] * at_ij(given);
    return Variables{known_zero(at_ij(given) * at_ik(inputs[1]) * at_kj(inputs[1])),
                     known_zero(sum(weights * at_kj(inputs[1]), {-1}) + sum(weights * at_ik(inputs[1]), {-3}))};
  };
  const auto tangent = [](const Variables& inputs, const Variable&, const Variables& given) {
    const Variable mixed = at_ik(given[1]) * at_kj(inputs[1]) + at_ik(inputs[1]) * at_kj(given[1]);
    return known_zero(sum(inputs[0] * mixed + given[0] * at_ik(inputs[1]) * at_kj(inputs[1]), {-2}));
  };
  return custom_grad(zeros_like(change), {differences, change}, gradients, tangent);
}

/// The sum of |y df/dy| over the last elementwise steps y of f. Each step rounds, so this times epsilon is about f's
/// error, even if f cancels as sqrt(1 + x) - 1 does.
Variable size_of_steps(const Variable& points, const Variable& values) {
  const VariableSet varies = variables_between(Variables(values), Variables(points));
  const auto operands_if_elementwise = [](const Variable& y) {
    return scalar_op_of(y.node()) != nullptr ? std::span<const Variable>(y.node().inputs())
                                             : std::span<const Variable>();
  };
  std::vector<Variable> steps = post_order(Variables(values), operands_if_elementwise);
  std::erase_if(steps, [&](const Variable& y) {
    return !varies.contains(y) || !is_float(y.dtype()) || y.ndim() != points.ndim();
  });
  const std::vector<Variable> slopes = grad(sum(values), steps, {.disconnected_inputs = Policy::Ignore});
  Variable total = zeros_like(points);
  for (std::size_t i = 0; i < steps.size(); ++i) {
    const Variable size = abs(steps[i] * slopes[i]);
    // A step that is not finite has been discarded, or replaced by a stable form.
    total = total + cast(select(isfinite(size), size, 0), points.dtype());
  }
  return total;
}

/// The divided differences of f. For close points the quotient is mostly rounding error, and a formula from the
/// derivatives of f is better. How close depends on f, so that formula is taken wherever the two agree to within the
/// quotient's error.
class Differences {
 public:
  Differences(const Variable& points, const Variable& values, const Variable& sizes)
      : points_(points), values_(values), slopes_(slope_of(values)), curvatures_(slope_of(slopes_)) {
    errors_ = 4 * codegen::math::epsilon.of(points.dtype()) *
              (sizes + abs(points_ * slopes_) + abs(square(points_) * curvatures_));
  }

  /// f[x_i, x_j], which is the mean slope. For close points it comes from Simpson's rule with corrections at the ends.
  Variable first() const {
    const Variable correction = absorbing_mul(gaps() / 60, at_j(curvatures_) - at_i(curvatures_));
    const Variable ends = (at_i(slopes_) + at_j(slopes_)) / 2;
    const Variable near = (7.0 / 15) * ends + (8.0 / 15) * between_points(slopes_, 0.5) - correction;
    return choose(near, at_j(values_) - at_i(values_), at_i(errors_) + at_j(errors_));
  }

  /// f[x_i, x_k, x_j]. For a <= b <= c, f[a, b, c] is a weighted mean of f[a, b, b] and f[c, b, b], so it loses no
  /// digits.
  Variable second() const {
    const Variable i = at_ik(at_i(points_));
    const Variable k = at_ik(at_j(points_));
    const Variable j = at_ij(at_j(points_));
    const Variable is_k_between = (i <= k && k <= j) || (j <= k && k <= i);
    const Variable is_i_between = (k <= i && i <= j) || (j <= i && i <= k);
    const auto by_middle = [&](const Variable& for_k, const Variable& for_i, const Variable& for_j) {
      return select(is_k_between, for_k, select(is_i_between, for_i, for_j));
    };
    const Variable table = with_second_point_twice();
    const Variable transposed = matrix_transpose(table);
    const Variable width = by_middle(j - i, j - k, k - i);
    const Variable weight = select(width == 0, 0.5, by_middle(k - i, i - k, j - i) / width);
    return weight * by_middle(at_ik(table), at_ik(transposed), at_ij(table)) +
           (1 - weight) * by_middle(at_kj(transposed), at_ij(transposed), at_kj(table));
  }

 private:
  static Variable at_i(const Variable& x) { return expand_dims(x, -1); }
  static Variable at_j(const Variable& x) { return expand_dims(x, -2); }
  Variable gaps() const { return at_j(points_) - at_i(points_); }
  Variable slope_of(const Variable& y) const { return grad(sum(y), points_, {.disconnected_inputs = Policy::Ignore}); }

  /// `y` is a function of the points. This is that function at x_i + t (x_j - x_i).
  Variable between_points(const Variable& y, double t) const {
    std::vector<int> i_first = all_axes(points_.ndim() + 1);
    std::vector<int> i_back = i_first;
    std::rotate(i_first.begin(), i_first.end() - 2, i_first.end() - 1);
    std::rotate(i_back.begin(), i_back.begin() + 1, i_back.end() - 1);
    const Variable between = transpose(at_i(points_) + t * gaps(), i_first);
    return transpose(batch_graph(Variables(y), {{points_, between}}).front(), i_back);
  }

  /// f[x_i, x_j, x_j], which is the integral of t f''(x_i + t (x_j - x_i)) for t from 0 to 1.
  Variable with_second_point_twice() const {
    // The nodes and weights of Gauss's rule for such integrals.
    constexpr std::array<std::pair<double, double>, 4> rule{{{0.13975986434378055, 0.031180970950008082},
                                                             {0.41640956763108318, 0.12984754760823244},
                                                             {0.72315698636187617, 0.20346456801027136},
                                                             {0.94289580388548232, 0.13550691343148812}}};
    Variable near = zeros_like(gaps());
    for (const auto& [node, weight] : rule) near = near + weight * between_points(curvatures_, node);
    return choose(near, at_j(slopes_) - first(), 2 * (at_i(errors_) + at_j(errors_)) / abs(gaps()));
  }

  /// `rise` over the gap, unless `near` agrees with that to within the `error` of `rise`.
  Variable choose(const Variable& near, const Variable& rise, const Variable& error) const {
    const Variable gap = gaps();
    const Variable is_near = gap == 0 || (abs(near * gap - rise) <= error && isfinite(error));
    return where(is_near, near, rise / where(is_near, 1, gap));
  }

  Variable points_;
  Variable values_;
  Variable slopes_;
  Variable curvatures_;
  /// About how far each of the values is from the truth.
  Variable errors_;
};

}  // namespace

Variable symmetric_function(const Operand& a, const std::function<Variable(const Variable&)>& f) {
  const Site site(a, "symmetric_function");
  if (!f) reject<ValueError>("the function is empty");
  const Variable symmetric = from_lower_triangle(as_square(as_float_matrices(a)));
  const Variable constant = stop_gradient(symmetric);
  const auto [points, vectors] = eigh(constant);
  const Variable given = f(points);
  if (!given.defined() || given.ndim() != points.ndim())
    reject<ShapeError>("the function must give one number for each of the eigenvalues {}", points);
  const Variable values = specify_shape(cast(given, points.dtype()), shape(points));

  const Variable transposed = matrix_transpose(vectors);
  const Variable value = matmul(vectors * expand_dims(values, -2), transposed);
  const Variable change = matmul(transposed, matmul(symmetric - constant, vectors));
  const Differences differences(points, values, size_of_steps(points, given));
  const Variable terms =
      differences.first() * change + quadratic_term(differences.second(), change) + missing_terms(change, 2);
  return with_derivatives_of(value + matmul(vectors, matmul(terms, transposed)), value);
}

Variable symmetric_sqrt(const Operand& a) {
  const Site site(a, "symmetric_sqrt");
  return symmetric_function(a, [](const Variable& x) {
    const Variable is_zero = x < 0 && -x <= rounding_of_spectrum(x);
    return sqrt(select(is_zero, x - stop_gradient(x), x));
  });
}

Variable symmetric_log(const Operand& a) {
  const Site site(a, "symmetric_log");
  return symmetric_function(a, [](const Variable& x) { return log(x); });
}

}  // namespace kroton
