// The update formula of each optimiser: SGD, Adam, AdamW and RMSProp.

#include <kroton/elementwise.h>
#include <kroton/nn/optimizers.h>

#include <cmath>
#include <limits>

#include "nn/checks.h"

namespace kroton::nn {
namespace {

/// A float64 scalar times `x`, in the dtype of `x`.
Variable scaled(const Variable& factor, const Variable& x) { return cast(factor, x.dtype()) * x; }

Variable with_decay(const Variable& gradient, const Variable& parameter, double weight_decay) {
  return weight_decay == 0 ? gradient : gradient + weight_decay * parameter;
}

double smallest_normal(DType dtype) {
  return detail::by_precision<double>(dtype, std::numeric_limits<float>::min(), std::numeric_limits<double>::min());
}

/// Flushes subnormal numbers to 0. Under zero gradients a slot decays into the subnormal range, where rounding keeps it
/// from ever reaching 0 and arithmetic is slow.
Variable flushed(const Variable& slot) {
  return straight_through(where(abs(slot) < smallest_normal(slot.dtype()), 0, slot), slot);
}

/// Flushes an average of squares, unless epsilon is so small that the root of a subnormal number matters beside it.
Variable flushed_squares(const Variable& slot, double epsilon) {
  return std::sqrt(smallest_normal(slot.dtype())) < 0x1p-12 * epsilon ? flushed(slot) : slot;
}

Variable moving_average(const Variable& average, const Variable& sample, double kept) {
  return kept * average + (1 - kept) * sample;
}

/// The weight is applied before the second factor, since the square alone would overflow sooner.
Variable moving_square_average(const Variable& average, const Variable& sample, double kept) {
  return kept * average + (1 - kept) * sample * sample;
}

std::vector<std::string> slots_for(const SGDOptions& options) {
  if (options.momentum == 0) return {};
  return {"momentum_buffer"};
}

std::vector<std::string> slots_for(const AdamOptions& /*options*/) { return {"exp_avg", "exp_avg_sq"}; }

std::vector<std::string> slots_for(const RMSPropOptions& options) {
  std::vector<std::string> slots{"square_avg"};
  if (options.centered) slots.emplace_back("grad_avg");
  if (options.momentum != 0) slots.emplace_back("momentum_buffer");
  return slots;
}

void check(const AdamOptions& options) {
  require_below_one("beta1", options.beta1);
  require_below_one("beta2", options.beta2);
  require_not_negative("epsilon", options.epsilon);
  require_not_negative("weight_decay", options.weight_decay.value_or(0));
}

/// What Adam subtracts from a parameter.
Variable adam_change(const AdamOptions& options, const Variable& gradient, const Variable& rate, const Variable& number,
                     Variables& slots) {
  Variable& average = slots[0];
  Variable& square_average = slots[1];
  average = flushed(moving_average(average, gradient, options.beta1));
  square_average = flushed_squares(moving_square_average(square_average, gradient, options.beta2), options.epsilon);
  const Variable root = scaled(1 / sqrt(1 - pow(options.beta2, number)), sqrt(square_average));
  return scaled(rate / (1 - pow(options.beta1, number)), average / (root + options.epsilon));
}

}  // namespace

SGD::SGD(const NamedList& parameters, const SGDOptions& options, Location where)
    : Optimizer("SGD", parameters, options.rate, slots_for(options), where), options_(options) {
  const CallSite site(where, "SGD");
  require_not_negative("momentum", options.momentum);
  require_not_negative("weight_decay", options.weight_decay);
  if (options.nesterov && options.momentum == 0) refuse<ValueError>("nesterov needs a momentum above 0");
}

Variable SGD::next_value(const Step& step, Variables& slots) const {
  Variable direction = with_decay(step.gradient, step.parameter, options_.weight_decay);
  if (options_.momentum != 0) {
    Variable& velocity = slots[0];
    velocity = flushed(options_.momentum * velocity + direction);
    direction = options_.nesterov ? direction + options_.momentum * velocity : velocity;
  }
  return step.parameter - scaled(step.rate, direction);
}

Adam::Adam(const NamedList& parameters, const AdamOptions& options, Location where)
    : Optimizer("Adam", parameters, options.rate, slots_for(options), where), options_(options) {
  const CallSite site(where, "Adam");
  check(options);
}

Variable Adam::next_value(const Step& step, Variables& slots) const {
  const Variable gradient = with_decay(step.gradient, step.parameter, options_.weight_decay.value_or(0));
  return step.parameter - adam_change(options_, gradient, step.rate, step.number, slots);
}

AdamW::AdamW(const NamedList& parameters, const AdamOptions& options, Location where)
    : Optimizer("AdamW", parameters, options.rate, slots_for(options), where), options_(options) {
  const CallSite site(where, "AdamW");
  check(options);
}

Variable AdamW::next_value(const Step& step, Variables& slots) const {
  const Variable shrunk = scaled(1 - step.rate * options_.weight_decay.value_or(0.01), step.parameter);
  return shrunk - adam_change(options_, step.gradient, step.rate, step.number, slots);
}

RMSProp::RMSProp(const NamedList& parameters, const RMSPropOptions& options, Location where)
    : Optimizer("RMSProp", parameters, options.rate, slots_for(options), where), options_(options) {
  const CallSite site(where, "RMSProp");
  require_below_one("alpha", options.alpha);
  require_not_negative("epsilon", options.epsilon);
  require_not_negative("momentum", options.momentum);
  require_not_negative("weight_decay", options.weight_decay);
}

Variable RMSProp::next_value(const Step& step, Variables& slots) const {
  const Variable gradient = with_decay(step.gradient, step.parameter, options_.weight_decay);
  Variable& square_average = slots[0];
  square_average = flushed_squares(moving_square_average(square_average, gradient, options_.alpha), options_.epsilon);
  Variable spread = square_average;
  if (options_.centered) {
    Variable& average = slots[1];
    average = flushed(moving_average(average, gradient, options_.alpha));
    // Under a constant gradient, rounding could take the difference below 0.
    spread = relu(spread - square(average));
  }
  Variable direction = gradient / (sqrt(spread) + options_.epsilon);
  if (options_.momentum != 0) {
    Variable& velocity = slots.back();
    velocity = flushed(options_.momentum * velocity + direction);
    direction = velocity;
  }
  return step.parameter - scaled(step.rate, direction);
}

}  // namespace kroton::nn
