#include <kroton/elementwise.h>
#include <kroton/losses.h>
#include <kroton/nn/losses.h>
#include <kroton/reductions.h>
#include <kroton/shaping.h>

#include "nn/checks.h"

namespace kroton::nn {
namespace {

/// In the predictions' dtype, so that targets never widen the loss.
Variable as_targets_of(const Variable& predictions, const Variable& targets) {
  require_float(predictions);
  return cast(with_shape(targets, shape(predictions), "the predictions"), predictions.dtype());
}

Variable error_of(const Variable& predictions, const Variable& targets) {
  return predictions - as_targets_of(predictions, targets);
}

Variable masked(const Variable& x, const Variable& mask) {
  if (!mask.defined()) return x;
  require_bool(mask);
  return where(with_shape(mask, shape(x), "the unreduced loss"), x, 0);
}

Variable reduced(const Variable& losses, const LossOptions& options) {
  Variable kept = masked(losses, options.mask);
  if (options.reduction == Reduction::None) return kept;
  if (options.reduction == Reduction::Sum) return sum(kept);
  return options.mask.defined() ? sum(kept) / cast(maximum(sum(options.mask), 1), kept.dtype()) : mean(kept);
}

}  // namespace

Variable cross_entropy(const Operand& logits, const Operand& targets, const LossOptions& options) {
  const CallSite site(logits, "cross_entropy");
  require_axes(logits, 1);
  require_float(logits);
  if (!is_integer(targets.dtype()))
    return reduced(categorical_crossentropy(softmax(logits), as_targets_of(logits, targets)), options);

  // A column of labels would otherwise pass for distributions.
  Extents rows = shape(logits);
  rows.pop_back();
  const Variable labels = with_shape(targets, rows, "the logits without their last axis");
  return reduced(categorical_crossentropy(softmax(logits), masked(labels, options.mask)), options);
}

Variable binary_cross_entropy_with_logits(const Operand& logits, const Operand& targets, const LossOptions& options) {
  const CallSite site(logits, "binary_cross_entropy_with_logits");
  return reduced(binary_crossentropy(sigmoid(logits), as_targets_of(logits, targets)), options);
}

Variable mse_loss(const Operand& predictions, const Operand& targets, const LossOptions& options) {
  const CallSite site(predictions, "mse_loss");
  return reduced(square(error_of(predictions, targets)), options);
}

Variable l1_loss(const Operand& predictions, const Operand& targets, const LossOptions& options) {
  const CallSite site(predictions, "l1_loss");
  return reduced(abs(error_of(predictions, targets)), options);
}

Variable huber_loss(const Operand& predictions, const Operand& targets, double delta, const LossOptions& options) {
  const CallSite site(predictions, "huber_loss");
  require_positive("delta", delta);
  const Variable error = error_of(predictions, targets);
  const Variable slope = clip(error, -delta, delta);
  return reduced(slope * (error - 0.5 * slope), options);
}

}  // namespace kroton::nn
