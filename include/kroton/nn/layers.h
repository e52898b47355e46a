#pragma once

// The basic layers. Calling a layer builds a graph. An input whose dtype differs from the layer's is a TypeError, since
// promotion would silently run a float32 network in float64.

#include <kroton/nn/initializer.h>
#include <kroton/nn/module.h>

namespace kroton::nn {

struct LinearOptions {
  bool bias = true;
};

/// x times the transposed weight, plus the bias, along the last axis. The weight and the bias are initialised uniformly
/// within 1 / sqrt(inputs) of 0.
class Linear : public Module {
 public:
  Linear(Initializer& init, std::int64_t inputs, std::int64_t outputs, const LinearOptions& options = {},
         Location where = Location::current());

  Variable operator()(const Operand& x) const;
  void list(Members& members) override;

  /// [outputs, inputs]
  Shared weight;
  Shared bias;
};

/// Looks up a row of the weight for each integer of the input, along a new last axis. The rows are initialised from the
/// standard normal distribution.
class Embedding : public Module {
 public:
  Embedding(Initializer& init, std::int64_t count, std::int64_t features, Location where = Location::current());

  /// An id past the last row is an IndexError, and a negative id is a ValueError.
  Variable operator()(const Operand& ids) const;
  void list(Members& members) override;

  /// [count, features]
  Shared weight;
};

/// In training, zeroes each element with some probability, and scales the rest up to keep the mean.
class Dropout : public Module {
 public:
  Dropout(Initializer& init, double probability, Location where = Location::current());

  Variable operator()(const Operand& x, Phase phase) const;
  void list(Members& members) override;

 private:
  double probability_;
  std::shared_ptr<RandomStreams> random_;
};

}  // namespace kroton::nn
