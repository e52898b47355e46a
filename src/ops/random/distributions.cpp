// The draws from named distributions. They are made in float64, and rounded at the end.

#include <kroton/assertion.h>
#include <kroton/config.h>
#include <kroton/linalg.h>
#include <kroton/products.h>
#include <kroton/random.h>
#include <kroton/reductions.h>
#include <kroton/special.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "graph/leaves.h"
#include "ops/core/promotion.h"
#include "ops/elementwise/scalar_op.h"
#include "ops/random/samplers.h"
#include "ops/shape/shape_ops.h"

namespace kroton {
namespace {

constexpr double max_count = 0x1p52;

DType dtype_for(const Variables& parameters) {
  return std::ranges::all_of(parameters, is_literal) ? config().floatX : float_for(common_dtype(parameters));
}

/// Rounds to the dtype, but never to 0, whose logarithm a model may take. A fraction is not rounded to 1 either.
Variable rounded_within(const Variable& draws, DType dtype, bool is_fraction) {
  const double least =
      detail::by_precision<double>(dtype, std::numeric_limits<float>::min(), std::numeric_limits<double>::min());
  const double most = is_fraction ? 1 - detail::by_precision(dtype, 0x1p-24, 0x1p-53) : HUGE_VAL;
  return cast(clip(draws, least, most), dtype);
}

Variable positive(const Variable& parameter, std::string_view name) {
  return as_float64(assert_that(parameter, parameter > 0 && isfinite(parameter),
                                fmt::format("{} must be positive and finite", name)));
}

Variable scaled(const Variable& draws, const Variable& scale, const Extents& extents) {
  return draws *
         broadcast_to(as_float64(assert_that(scale, scale >= 0, "the scale must not be negative or NaN")), extents);
}

Extents with_last_extent(Extents extents, const Variable& vectors) {
  if (vectors.ndim() == 0) reject<ShapeError>("{} is not a vector", vectors);
  extents.push_back(shape(vectors, -1));
  return extents;
}

/// An infinite bound takes no part in derivatives.
Variable log_ndtr_of_bound(const Variable& bound) {
  return where(isinf(bound), select(bound > 0, 0.0, -HUGE_VAL), log_ndtr(bound));
}

}  // namespace

Variable RandomStreams::exponential(const Extents& extents, const Operand& scale) {
  const Site site(scale, "exponential");
  return cast(scaled(-log(open_fractions(extents, {scale})), scale, extents), dtype_for({scale}));
}

// A variable of shape a is one of shape a + 1 times a uniform to the power 1 / a.
Variable RandomStreams::log_gamma(const Extents& extents, const Variable& shape, const Variables& parameters) {
  const Variable seeds = open_fractions(extents, parameters);
  const Variable boost = log(open_fractions(extents, parameters));
  const Variable shapes = broadcast_to(shape, extents);
  return log(sample_gamma(select(shapes < 1, shapes + 1, shapes), seeds)) + select(shapes < 1, boost, 0) / shapes;
}

Variable RandomStreams::gamma(const Extents& extents, const Operand& shape, const Operand& scale) {
  const Site site(shape, "gamma");
  const Variable checked = positive(shape, "the shape");
  const Variable draws = scaled(exp(log_gamma(extents, checked, {shape, scale})), scale, extents);
  const DType dtype = dtype_for({shape, scale});
  return select(scale > 0, rounded_within(draws, dtype, false), cast(draws, dtype));
}

Variable RandomStreams::beta(const Extents& extents, const Operand& a, const Operand& b) {
  const Site site(a, "beta");
  // Each draw has a statement of its own, so that every compiler makes them in the same order.
  const Variable first = log_gamma(extents, positive(a, "a"), {a, b});
  const Variable second = log_gamma(extents, positive(b, "b"), {a, b});
  return rounded_within(sigmoid(first - second), dtype_for({a, b}), true);
}

Variable RandomStreams::dirichlet(const Extents& extents, const Operand& concentrations) {
  const Site site(concentrations, "dirichlet");
  const Variable logarithms = log_gamma(with_last_extent(extents, concentrations),
                                        positive(concentrations, "each concentration"), {concentrations});
  return rounded_within(softmax(logarithms), dtype_for({concentrations}), true);
}

// By inversion. The interval is mirrored to lie mostly on the left, where the distribution function keeps its digits.
Variable RandomStreams::truncated_normal(const Extents& extents, const Operand& low, const Operand& high) {
  const Site site(low, "truncated_normal");
  const Variable first = assert_that(as_float64(low), low < high, "the lower bound must be under the upper one");
  const Variable last = as_float64(high);
  const Variable is_mirrored = first + last > 0;
  const Variable log_left = log_ndtr_of_bound(where(is_mirrored, -last, first));
  const Variable log_right = log_ndtr_of_bound(where(is_mirrored, -first, last));
  const Variable fall = broadcast_to(expm1(log_left - log_right), extents);
  const Variable x = ndtri_exp(log_right + log1p(open_fractions(extents, {low, high}) * fall));
  // Rounding may have carried it just past a bound.
  const Variable drawn = select(is_mirrored, -x, x);
  return cast(straight_through(clip(drawn, first, last), drawn), dtype_for({low, high}));
}

Variable RandomStreams::poisson(const Extents& extents, const Operand& mean) {
  const Site site(mean, "poisson");
  const Variable checked =
      assert_that(as_float64(mean), mean >= 0 && as_float64(mean) <= max_count, "the mean must be from 0 to 2^52");
  return cast(sample_poisson(broadcast_to(checked, extents), open_fractions(extents, {mean})), DType::Int64);
}

Variable RandomStreams::binomial(const Extents& extents, const Operand& trials, const Operand& probability) {
  const Site site(trials, "binomial");
  if (!is_integer(trials.dtype())) reject<TypeError>("the number of trials {} is not an integer", trials);
  const Variable n = assert_that(as_float64(trials), trials >= 0 && as_float64(trials) <= max_count,
                                 "the number of trials must be from 0 to 2^52");
  const Variable p =
      assert_that(as_float64(probability), probability >= 0 && probability <= 1, "the probability must be from 0 to 1");
  const Variable rarer = sample_binomial(broadcast_to(n, extents), broadcast_to(minimum(p, 1 - p), extents),
                                         open_fractions(extents, {trials, probability}));
  return cast(select(p > 0.5, n - rarer, rarer), DType::Int64);
}

Variable RandomStreams::multivariate_normal(const Extents& extents, const Operand& mean, const Operand& covariance) {
  const Site site(mean, "multivariate_normal");
  const DType dtype = dtype_for({mean, covariance});
  const Extents all = with_last_extent(extents, mean);
  const Variable whole = cholesky(cast(covariance, dtype));
  const Variable factor =
      expect_extent(whole, whole.ndim() - 1, all.back(), "the covariance is for {} variables, and the mean for {}");
  const Variable standard = cast(ndtri(open_fractions(all, {mean, covariance})), dtype);
  const Variable correlated = factor.ndim() == 2 ? matmul(standard, matrix_transpose(factor))
                                                 : squeeze(matmul(factor, expand_dims(standard, -1)), -1);
  return specify_shape(cast(mean, dtype) + correlated, all);
}

}  // namespace kroton
