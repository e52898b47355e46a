#pragma once

// The losses of networks. Targets must have the predictions' shape. So comparing a column with a vector is an error,
// and does not broadcast to a matrix of differences.

#include <kroton/variable.h>

#include <concepts>
#include <cstdint>
#include <optional>

namespace kroton::nn {

enum class Reduction : std::uint8_t { Mean, Sum, None };

struct LossOptions {
  Reduction reduction = Reduction::Mean;
  /// Bools with the shape of the unreduced loss. Where the mask is false, predictions and targets may hold anything,
  /// and the loss and its gradient are 0. The mean is over the elements where the mask is true, and is 0 if there are
  /// none.
  Variable mask{};
};

struct CrossEntropyOptions {
  Reduction reduction = Reduction::Mean;
  /// As in `LossOptions`.
  Variable mask{};
  /// The axis of the logits that holds the classes: 1 for PyTorch's [batch, classes, ...].
  int axis = -1;
  /// An integer label that is left out, as if the mask were false there. PyTorch's default is -100.
  std::optional<std::int64_t> ignore_index{};
};

/// The cross-entropy of the softmax of `logits` along the class axis. The targets are distributions of the logits'
/// shape, or integer labels of that shape without the class axis.
Variable cross_entropy(const Operand& logits, const Operand& targets, const CrossEntropyOptions& options = {});
/// An overload for the options that the other losses take. It is a template so that a list in braces selects the
/// overload above.
template <std::same_as<LossOptions> Options>
Variable cross_entropy(const Operand& logits, const Operand& targets, const Options& options) {
  return cross_entropy(logits, targets, {.reduction = options.reduction, .mask = options.mask});
}
/// The binary cross-entropy of the sigmoid of `logits`.
Variable binary_cross_entropy_with_logits(const Operand& logits, const Operand& targets,
                                          const LossOptions& options = {});
/// The squared error.
Variable mse_loss(const Operand& predictions, const Operand& targets, const LossOptions& options = {});
/// The absolute error.
Variable l1_loss(const Operand& predictions, const Operand& targets, const LossOptions& options = {});
/// Half the squared error up to `delta`, and a straight line from there.
Variable huber_loss(const Operand& predictions, const Operand& targets, double delta = 1,
                    const LossOptions& options = {});

}  // namespace kroton::nn
