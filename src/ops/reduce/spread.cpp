// Norms, variances and standardisation. Each sums powers of its elements, and those powers would overflow or underflow
// long before the result does. So a first reduction finds a scale that brings the elements near 1. The slopes are given
// in closed form, because the chain rule would multiply a cotangent by that scale on the way.

#include <kroton/grad.h>
#include <kroton/losses.h>

#include <algorithm>
#include <cmath>

#include "codegen/math/floats.h"
#include "graph/diagnostics.h"
#include "graph/site.h"
#include "ops/core/loaders.h"
#include "ops/core/promotion.h"
#include "ops/elementwise/scalar_op.h"
#include "ops/elementwise/surrogates.h"
#include "ops/reduce/reduce.h"
#include "ops/reduce/statistics.h"

namespace kroton {
namespace {

// The power of two that takes a positive, normal number into [1, 2).
constexpr ScalarOp unit_scale_op{
    .name = "unit_scale",
    .value = [](Scalar x) { return codegen::math::unit_scale(x); },
    .reference = [](double x) { return std::exp2(-std::logb(x)); },
};

/// A scale that brings the larger of `magnitude` and `least` near 1. It is a power of two, so that scaling is exact.
/// Both the scale and its reciprocal are normal numbers.
Variable scale_for(const Variable& magnitude, double least = 0) {
  const double limit = detail::by_precision(magnitude.dtype(), 0x1p126, 0x1p1022);
  const Variable nonzero = least > 0 ? magnitude : select(magnitude == 0, 1, magnitude);
  return apply(unit_scale_op, {clip(nonzero, std::max(least, 1 / limit), limit)});
}

Variable highest(const Variable& x, const Axes& axes) { return stop_gradient(highest_number(x, axes)); }

/// `scaled` is the elements minus their mean, times `scale`. `mean_square` is the sum of its squares, divided by
/// `divisor`. The reduced axes are kept.
struct Deviations {
  Variable scaled;
  Variable scale;
  Variable divisor;
  Variable mean_square;
};

// The rounding error of a mean is proportional to the mean, and can be far larger than the spread. So all elements are
// first shifted towards 0, until the nearest element reaches 0. The shift is exact if the elements lie close together,
// and it cannot overflow.
Deviations deviations_of(const Variable& x, const Axes& axes, int ddof, double min_spread = 0) {
  const Variable high = highest(x, axes);
  const Variable low = -highest(-x, axes);
  const Variable origin = clip(0, low, high);
  const Variable scale = scale_for(maximum(high - origin, origin - low), min_spread);
  const Variable moved = (x - origin) * scale;
  const Variable count = count_along(x, axes);
  const Variable scaled = moved - sum(moved, {axes, true}) / cast(count, x.dtype());
  const Variable divisor = cast(ddof == 0 ? count : maximum(count - ddof, 0), x.dtype());
  return {scaled, scale, divisor, sum(square(scaled), {axes, true}) / divisor};
}

/// 1 / x, except that the value and the derivatives are 0 at 0. This gives a norm the slope 0 at the origin, as `abs`
/// has.
Variable reciprocal_or_zero(const Variable& x) { return where(x == 0, 0, reciprocal(x)); }

Variable euclidean_norm(const Variable& x, const ReduceOptions& along) {
  const Variable scale = scale_for(highest(abs(x), along.axis));
  const Variable scaled = x * scale;
  const Variable root = sqrt(sum(square(scaled), {along.axis, true}));
  return reduction_with_slopes(with_reduced_shape(root / scale, along), x, scaled * reciprocal_or_zero(root), along);
}

/// For an order above 1. A high power stays in range only if the largest ratio is exactly 1.
Variable high_order_norm(const Variable& x, double order, const ReduceOptions& along) {
  const Variable largest = highest(abs(x), along.axis);
  const Variable unit = select(isfinite(largest) && largest > 0, largest, 1);
  const Variable ratios = abs(x) / unit;
  const Variable total = sum(pow(ratios, order), {along.axis, true});
  const Variable root = pow(total, 1 / order);
  const Variable slopes = where(total == 0, 0, sign(x) * pow(ratios, order - 1) * (root / total));
  return reduction_with_slopes(with_reduced_shape(root * unit, along), x, slopes, along);
}

/// For an order below 1. The powers stay in range, but raising their sum to 1 / order magnifies rounding errors, so
/// float32 is widened.
Variable low_order_norm(const Variable& x, double order, const ReduceOptions& along) {
  const Variable wide = cast(x, DType::Float64);
  const Variable total = sum(where(wide == 0, 0, pow(abs(wide), order)), along);
  return cast(where(total == 0, 0, pow(total, 1 / order)), x.dtype());
}

}  // namespace

Variable var(const Operand& x, const VarianceOptions& options) {
  const Site site(x, "var");
  const Variable values = float_or_float64(x);
  const ReduceOptions along{options.axis, options.keepdims};
  const auto [scaled, scale, divisor, mean_square] = deviations_of(values, options.axis, options.ddof);
  const Variable slopes = scaled * (2 / divisor) / scale;
  return reduction_with_slopes(with_reduced_shape(mean_square / scale / scale, along), values, slopes, along);
}

Variable std(const Operand& x, const VarianceOptions& options) {
  const Site site(x, "std");
  const Variable values = float_or_float64(x);
  const ReduceOptions along{options.axis, options.keepdims};
  const auto [scaled, scale, divisor, mean_square] = deviations_of(values, options.axis, options.ddof);
  const Variable root = sqrt(mean_square);
  const Variable slopes = scaled * reciprocal_or_zero(root * divisor);
  return reduction_with_slopes(with_reduced_shape(root / scale, along), values, slopes, along);
}

Variable standardize(const Operand& x, const StandardizeOptions& options) {
  const Site site(x, "standardize");
  if (!std::isfinite(options.epsilon) || options.epsilon < 0)
    reject<ValueError>("epsilon is {}, and must be a number from 0 up", options.epsilon);
  const double min_spread = std::sqrt(options.epsilon);
  const auto [scaled, scale, divisor, mean_square] = deviations_of(float_or_float64(x), options.axis, 0, min_spread);
  return scaled * reciprocal(sqrt(mean_square + square(min_spread * scale)));
}

Variable norm(const Operand& x, const NormOptions& options) {
  const Site site(x, "norm");
  if (std::isnan(options.ord) || options.ord <= 0) reject<ValueError>("ord is {}, and must be positive", options.ord);
  const Variable values = float_or_float64(x);
  const ReduceOptions along{options.axis, options.keepdims};
  if (options.ord == 1) return sum(abs(values), along);
  if (options.ord == 2) return euclidean_norm(values, along);
  if (std::isinf(options.ord)) return relu(max_or_lowest(abs(values), along));
  return options.ord > 1 ? high_order_norm(values, options.ord, along) : low_order_norm(values, options.ord, along);
}

Loaders spread_loaders() { return loaders_for({&unit_scale_op}); }

}  // namespace kroton
