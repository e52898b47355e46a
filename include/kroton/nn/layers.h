#pragma once

// A layer's call builds graph. An input of another dtype than the layer's is a TypeError, since promotion would
// silently run a float32 network in float64.

#include <kroton/nn/initializer.h>
#include <kroton/nn/module.h>

namespace kroton::nn {

struct LinearOptions {
  bool bias = true;
};

/// x times the transposed weight, plus the bias, along the last axis. Both start uniform within 1 / sqrt(inputs).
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

/// A row for each integer of the input, along a new last axis. The rows start standard normal.
class Embedding : public Module {
 public:
  Embedding(Initializer& init, std::int64_t count, std::int64_t features, Location where = Location::current());

  /// An id past the last row is an IndexError, and a negative one a ValueError.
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
