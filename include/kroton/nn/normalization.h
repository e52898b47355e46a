#pragma once

// The normalisation layers: batch norm and layer norm.

#include <kroton/nn/initializer.h>
#include <kroton/nn/module.h>

namespace kroton::nn {

struct BatchNormOptions {
  double epsilon = 1e-5;
  /// The weight of each batch's statistics in the running statistics.
  double momentum = 0.1;
};

/// Normalises each channel of [batch, channels, ...] over all the other axes, then scales and shifts it.
///
/// Training uses the batch's statistics, and a function that uses the result updates the running statistics by default.
/// Evaluation uses the running statistics, and changes nothing.
class BatchNorm : public Module {
 public:
  BatchNorm(Initializer& init, std::int64_t channels, const BatchNormOptions& options = {},
            Location where = Location::current());

  /// Training on fewer than two values for each channel is a ValueError.
  Variable operator()(const Operand& x, Phase phase) const;
  void list(Members& members) override;

  Shared weight;
  Shared bias;
  Shared running_mean;
  /// The running average of the batches' unbiased variances.
  Shared running_var;

 private:
  Variable by_batch(const Variable& x) const;
  Variable by_running_statistics(const Variable& x) const;

  BatchNormOptions options_;
};

struct LayerNormOptions {
  double epsilon = 1e-5;
};

/// Normalises along the last axis, then scales and shifts each feature.
class LayerNorm : public Module {
 public:
  LayerNorm(Initializer& init, std::int64_t features, const LayerNormOptions& options = {},
            Location where = Location::current());

  Variable operator()(const Operand& x) const;
  void list(Members& members) override;

  Shared weight;
  Shared bias;

 private:
  LayerNormOptions options_;
};

}  // namespace kroton::nn
