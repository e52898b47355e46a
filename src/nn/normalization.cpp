#include <kroton/assertion.h>
#include <kroton/elementwise.h>
#include <kroton/grad.h>
#include <kroton/indexing.h>
#include <kroton/nn/normalization.h>
#include <kroton/reductions.h>
#include <kroton/with_update.h>

#include <cmath>

#include "nn/checks.h"

namespace kroton::nn {
namespace {

constexpr int channel_axis = 1;
/// The mean of one example in 16 lies within 4 deviations of the batch's, whatever the data.
constexpr int examples_a_sample = 16;

Variable channel_means(const Variable& x) {
  std::vector<int> others{0};
  for (int axis = channel_axis + 1; axis < x.ndim(); ++axis) others.push_back(axis);
  return mean(x, {.axis = others});
}

/// A value for each channel, as it broadcasts against `x`.
Variable per_channel(const Variable& values, const Variable& x) {
  std::vector<int> pattern(x.ndim(), 'x');
  pattern[channel_axis] = 0;
  return dimshuffle(values, pattern);
}

/// x times `scale`, plus the `shift` that takes `mean` to `bias`: all the work on a channel is done before that on x.
Variable rescale(const Variable& x, const Variable& mean, const Variable& scale, const Variable& bias) {
  const Variable shift = bias - mean * scale;
  return x * per_channel(scale, x) + per_channel(shift, x);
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

// E[d^2] - E[d]^2 takes one pass, and cancels little where d is x less a rough mean. The result does not depend on the
// rough mean, so every derivative may take it for a constant. Plain differentiation then gives the closed form: one
// pass for the sums of g and of g d, and one for g scale + a d + b.
Variable BatchNorm::by_batch(const Variable& x) const {
  const Variable rough_mean = stop_gradient(channel_means(x[slice(none, none, examples_a_sample)]));
  const Variable deviations = x - per_channel(rough_mean, x);
  const Variable offset = channel_means(deviations);
  const Variable count = cast(size(x), DType::Float64) / shape(weight, 0);
  const Variable variance = assert_that(clip(channel_means(square(deviations)) - square(offset), 0, HUGE_VAL),
                                        count > 1, "training needs two or more values for each channel");

  const auto blend = [&](const Variable& running, const Variable& of_batch) {
    return (1 - options_.momentum) * running + options_.momentum * of_batch;
  };
  const Variable unbiased = variance * cast(count / (count - 1), x.dtype());
  // The deviation carries the updates, since gradients use it too.
  Variable deviation = sqrt(variance + options_.epsilon);
  deviation = with_update(deviation, running_mean, blend(running_mean, rough_mean + offset));
  deviation = with_update(deviation, running_var, blend(running_var, unbiased));
  return rescale(deviations, offset, weight / deviation, bias);
}

Variable BatchNorm::by_running_statistics(const Variable& x) const {
  return rescale(x, running_mean, weight / sqrt(running_var + options_.epsilon), bias);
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
  const ReduceOptions along_rows{.axis = -1, .keepdims = true};
  const Variable rows = with_extent(x, x.ndim() - 1, shape(weight, 0));
  const Variable deviations = rows - mean(rows, along_rows);
  return deviations * reciprocal(sqrt(mean(square(deviations), along_rows) + options_.epsilon)) * weight + bias;
}

void LayerNorm::list(Members& members) {
  members.add("weight", weight);
  members.add("bias", bias);
}

}  // namespace kroton::nn
