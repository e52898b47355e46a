// Batch norm and layer norm.

#include <kroton/assertion.h>
#include <kroton/elementwise.h>
#include <kroton/grad.h>
#include <kroton/indexing.h>
#include <kroton/nn/normalization.h>
#include <kroton/reductions.h>
#include <kroton/with_update.h>

#include <cmath>
#include <utility>

#include "nn/checks.h"

namespace kroton::nn {
namespace {

constexpr int channel_axis = 1;
/// Whatever the data, the mean of every 16th example lies within 4 standard deviations of the batch's mean.
constexpr int examples_per_sample = 16;

ReduceOptions by_channel(const Variable& x) {
  std::vector<int> others{0};
  for (int axis = channel_axis + 1; axis < x.ndim(); ++axis) others.push_back(axis);
  return {.axis = others};
}

Variable channel_means(const Variable& x) { return mean(x, by_channel(x)); }

/// Reshapes a value for each channel so that it broadcasts against `x`.
Variable per_channel(const Variable& values, const Variable& x) {
  std::vector<int> pattern(x.ndim(), 'x');
  pattern[channel_axis] = 0;
  return dimshuffle(values, pattern);
}

/// The channels' means over a sample of the batch. The second mean removes the rounding error of the first, which could
/// dwarf the spread of the data.
Variable rough_means(const Variable& x) {
  const Variable sample = x[slice(none, none, examples_per_sample)];
  const Variable first = channel_means(sample);
  const Variable error = channel_means(sample - per_channel(first, x));
  return where(isfinite(error), first + error, first);
}

/// sqrt(E[d^2] - offset^2 + epsilon) for each channel, and the same without epsilon, where `offset` is E[d].
///
/// The sweep over `d` also sums the squares scaled down, in case the plain squares overflow. In that sum, magnitudes
/// too small to matter are raised to a floor, since their scaled squares would be subnormal and slow.
std::pair<Variable, Variable> deviations_of(const Variable& d, const Variable& offset, const Variable& count,
                                            double epsilon) {
  const double shrink = detail::by_precision(d.dtype(), 0x1p-90, 0x1p-560);
  const double min_magnitude = detail::by_precision(d.dtype(), 0x1p30, 0x1p60);
  const Variable plain = sum(square(d), by_channel(d));
  const Variable shrunk = sum(square(clip(abs(d), min_magnitude, HUGE_VAL) * shrink), by_channel(d));

  const Variable scale = where(isfinite(plain), cast(1, d.dtype()), shrink);
  const Variable variance = relu(where(isfinite(plain), plain, shrunk) / count - square(offset * scale));
  return {sqrt(variance + epsilon * scale * scale) / scale, sqrt(variance) / scale};
}

}  // namespace

BatchNorm::BatchNorm(Initializer& init, std::int64_t channels, const BatchNormOptions& options, Location where)
    : options_(options) {
  const CallSite site(where, "BatchNorm");
  require_positive("channels", channels);
  require_positive("epsilon", options.epsilon);
  require_fraction("momentum", options.momentum);
  weight = shared(init.ones({channels}), "weight");
  bias = shared(init.zeros({channels}), "bias");
  running_mean = shared(init.zeros({channels}), "running_mean");
  running_var = shared(init.ones({channels}), "running_var");
}

Variable BatchNorm::operator()(const Operand& x, Phase phase) const {
  const CallSite site(x, "BatchNorm");
  require_axes(x, 2);
  require_dtype_of(weight, x);
  const Variable checked = with_extent(x, channel_axis, shape(weight, 0));
  return phase == training ? by_batch(checked) : by_running_statistics(checked);
}

// Let d be x minus a rough mean. Then the variance E[d^2] - E[d]^2 takes one sweep over x, and cancels little.
//
// The result depends neither on the rough mean nor on the unit that d is measured in, so every derivative may treat
// both as constants. With the standard deviation as the unit, no intermediate value of a derivative leaves the dtype's
// range. Plain differentiation then gives the closed form for a cotangent g: one sweep for the sums of g and of g d,
// and one sweep for g scale + a d + b.
Variable BatchNorm::by_batch(const Variable& x) const {
  const Variable rough_mean = stop_gradient(rough_means(x));
  // The difference of two halves cannot overflow.
  const Variable halves = 0.5 * x - per_channel(0.5 * rough_mean, x);
  const Variable offset = channel_means(halves);
  const Variable exact_count = cast(size(x), DType::Float64) / shape(weight, 0);
  const Variable count = cast(exact_count, x.dtype());
  const auto [deviation, bare_deviation] = deviations_of(halves, offset, count, options_.epsilon / 4);

  const auto blend = [&](const Variable& running, const Variable& of_batch) {
    return (1 - options_.momentum) * running + options_.momentum * of_batch;
  };
  const Variable unbiased = square(2 * bare_deviation) * cast(exact_count / (exact_count - 1), x.dtype());
  // Attach the check and the updates to the unit, because gradients use the unit too.
  Variable per_unit = assert_that(stop_gradient(reciprocal(deviation)), exact_count > 1,
                                  "training needs two or more values for each channel");
  per_unit = with_update(per_unit, running_mean, blend(running_mean, 2 * (0.5 * rough_mean + offset)));
  per_unit = with_update(per_unit, running_var, blend(running_var, unbiased));

  // In that unit the statistics are already known, so these sums only supply their derivatives.
  const Variable d = halves * per_channel(per_unit, x);
  const Variable d_mean = straight_through(offset * per_unit, sum(d, by_channel(x)) / count);
  const Variable d_variance = straight_through(1, sum(square(d), by_channel(x)) / count - square(d_mean));
  const Variable scale = weight / sqrt(d_variance);
  return d * per_channel(scale, x) + per_channel(bias - d_mean * scale, x);
}

// Subtract the mean first. If it were folded into the bias, it would cause cancellation wherever it dwarfs the spread.
Variable BatchNorm::by_running_statistics(const Variable& x) const {
  const Variable scale = weight / sqrt(running_var + options_.epsilon);
  return (x - per_channel(running_mean, x)) * per_channel(scale, x) + per_channel(bias, x);
}

void BatchNorm::list(Members& members) {
  members.add("weight", weight);
  members.add("bias", bias);
  members.add_buffer("running_mean", running_mean);
  members.add_buffer("running_var", running_var);
}

LayerNorm::LayerNorm(Initializer& init, std::int64_t features, const LayerNormOptions& options, Location where)
    : options_(options) {
  const CallSite site(where, "LayerNorm");
  require_positive("features", features);
  require_positive("epsilon", options.epsilon);
  weight = shared(init.ones({features}), "weight");
  bias = shared(init.zeros({features}), "bias");
}

Variable LayerNorm::operator()(const Operand& x) const {
  const CallSite site(x, "LayerNorm");
  require_axes(x, 1);
  require_dtype_of(weight, x);
  const Variable rows = with_extent(x, x.ndim() - 1, shape(weight, 0));
  return standardize(rows, {.axis = -1, .epsilon = options_.epsilon}) * weight + bias;
}

void LayerNorm::list(Members& members) {
  members.add("weight", weight);
  members.add("bias", bias);
}

}  // namespace kroton::nn
