// The losses of networks, with their masks and reductions.

#include <kroton/elementwise.h>
#include <kroton/losses.h>
#include <kroton/nn/losses.h>
#include <kroton/reductions.h>
#include <kroton/shaping.h>

#include <numeric>

#include "nn/checks.h"

namespace kroton::nn {
namespace {

/// The targets, checked and cast to the predictions' dtype, so that targets never widen the loss.
Variable as_targets_of(const Variable& predictions, const Variable& targets) {
  require_float(predictions);
  return cast(with_shape(targets, shape(predictions), "the predictions"), predictions.dtype());
}

Variable error_of(const Variable& predictions, const Variable& targets) {
  return predictions - as_targets_of(predictions, targets);
}

Variable checked_mask(const Variable& mask, const Variable& x) {
  require_bool(mask);
  return with_shape(mask, shape(x), "the unreduced loss");
}

Variable masked(const Variable& x, const Variable& mask) {
  return mask.defined() ? where(checked_mask(mask, x), x, 0) : x;
}

Variable reduced(const Variable& losses, const LossOptions& options) {
  Variable kept = masked(losses, options.mask);
  if (options.reduction == Reduction::None) return kept;
  if (options.reduction == Reduction::Sum) return sum(kept);
  if (!options.mask.defined()) return mean(kept);
  // Rescale the mean of all the elements, since their sum could overflow.
  const Variable count = sum(options.mask);
  return where(count > 0, mean(kept), 0) * cast(size(kept) / maximum(count, 1), kept.dtype());
}

Variable with_classes_last(const Variable& x, int class_axis) {
  if (class_axis == x.ndim() - 1) return x;
  std::vector<int> axes(x.ndim());
  std::iota(axes.begin(), axes.end(), 0);
  axes.erase(axes.begin() + class_axis);
  axes.push_back(class_axis);
  return transpose(x, axes);
}

}  // namespace

Variable cross_entropy(const Operand& logits, const Operand& targets, const CrossEntropyOptions& options) {
  const CallSite site(logits, "cross_entropy");
  require_axes(logits, 1);
  require_float(logits);
  if (options.axis < -logits.ndim() || options.axis >= logits.ndim())
    refuse<ShapeError>("axis {} is out of range for {}", options.axis, CallSite::describe(logits));
  const Variable probabilities = softmax(logits, {options.axis});
  const int class_axis = options.axis < 0 ? options.axis + logits.ndim() : options.axis;
  const Variable rows = with_classes_last(probabilities, class_axis);
  LossOptions common{options.reduction, options.mask};
  if (!is_integer(targets.dtype())) {
    if (options.ignore_index)
      refuse<TypeError>("ignore_index needs integer labels, and the targets are {}", CallSite::describe(targets));
    if (targets.ndim() == logits.ndim() - 1)
      refuse<TypeError>("the targets {} are not integers, as class labels must be", CallSite::describe(targets));
    return reduced(categorical_crossentropy(rows, with_classes_last(as_targets_of(logits, targets), class_axis)),
                   common);
  }

  // Without this check, a column of labels would be mistaken for distributions.
  if (targets.ndim() != logits.ndim() - 1) {
    refuse<TypeError>("{} must have the shape of the logits without their {} axis, with {} axes",
                      CallSite::describe(targets), class_axis == logits.ndim() - 1 ? "last" : "class",
                      logits.ndim() - 1);
  }
  if (options.ignore_index) {
    const Variable is_counted = targets != *options.ignore_index;
    common.mask = options.mask.defined() ? checked_mask(options.mask, targets) && is_counted : is_counted;
  }
  return reduced(categorical_crossentropy(rows, masked(targets, common.mask)), common);
}

Variable binary_cross_entropy_with_logits(const Operand& logits, const Operand& targets, const LossOptions& options) {
  const CallSite site(logits, "binary_cross_entropy_with_logits");
  return reduced(binary_crossentropy(sigmoid(logits), as_targets_of(logits, targets)), options);
}

Variable mse_loss(const Operand& predictions, const Operand& targets, const LossOptions& options) {
  const CallSite site(predictions, "mse_loss");
  const Variable error = error_of(predictions, targets);
  Variable loss = reduced(square(error), options);
  if (options.reduction != Reduction::Mean) return loss;
  // One square can overflow although the mean does not. Rescaling covers means of up to 2^40 elements.
  const Variable rescaled = reduced(square(error * 0x1p-20), options) * 0x1p40;
  return straight_through(where(isinf(loss), rescaled, loss), loss);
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
