#pragma once

// Targets must have the predictions' shape: a column against a vector is an error, and not a matrix of differences.

#include <kroton/variable.h>

#include <cstdint>

namespace kroton::nn {

enum class Reduction : std::uint8_t { Mean, Sum, None };

struct LossOptions {
  Reduction reduction = Reduction::Mean;
  /// Bools of the shape of the unreduced loss. Where they are false, predictions and targets may hold anything, and
  /// the loss and its gradient are 0. The mean is over the rest, and 0 if there is none.
  Variable mask{};
};

/// Of the softmax of `logits` along their last axis. The targets are integer labels, or distributions.
Variable cross_entropy(const Operand& logits, const Operand& targets, const LossOptions& options = {});
/// Of the sigmoid of `logits`.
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
