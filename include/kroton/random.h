#pragma once

// Random variables, drawn from seeded streams whose state is a shared variable.

#include <kroton/shaping.h>
#include <kroton/shared.h>

#include <cstdint>
#include <optional>

namespace kroton {

/// Makes random variables. A random variable is drawn once in each call, however many places use it, and is drawn
/// afresh in the next call.
///
/// A seed gives the same bits in every mode and on any number of threads. A float dtype is `floatX` by default.
class RandomStreams {
 public:
  explicit RandomStreams(std::uint64_t seed = 0, Location where = Location::current());
  /// A stream cannot be copied, since a copy would repeat the original's draws.
  RandomStreams(const RandomStreams&) = delete;
  RandomStreams& operator=(const RandomStreams&) = delete;
  RandomStreams(RandomStreams&&) = default;
  RandomStreams& operator=(RandomStreams&&) = default;
  ~RandomStreams() = default;

  /// Starts again from a seed.
  void seed(std::uint64_t seed) const;
  /// The seed and the number of calls so far, as two uint64. The variable's default update adds 1 to the number of
  /// calls.
  const Shared& state() const { return state_; }

  /// A new, independent stream. Spawning does not change the draws of this stream. The new seed is derived from this
  /// stream's state and from how many streams have been spawned at that state. So a run is reproducible, even if it
  /// resumes from a checkpoint.
  RandomStreams spawn(Location where = Location::current());

  /// Uniform uint64.
  Variable bits(const Extents& extents, Location where = Location::current());
  /// In [0, 1).
  Variable uniform(const Extents& extents, std::optional<DType> dtype = {}, Location where = Location::current());
  /// With mean 0 and variance 1.
  Variable normal(const Extents& extents, std::optional<DType> dtype = {}, Location where = Location::current());
  /// Bools, each true with a probability that broadcasts to `extents`.
  Variable bernoulli(const Extents& extents, const Operand& probability);
  /// int64 from `low` up to but not including `high`. An empty range is a ValueError.
  Variable integers(const Extents& extents, const Operand& low, const Operand& high);
  /// For each row along the last axis, a position drawn in proportion to the row's weights, which must not be negative.
  Variable categorical(const Operand& weights);
  /// The integers from 0 to `count` - 1, in random order.
  Variable permutation(const Operand& count);

  // The parameters of these draws broadcast to `extents`, and one that is out of range is a ValueError. A float draw
  // has the parameters' dtype, or `floatX` if they are all plain numbers. It is a differentiable function of them.

  Variable exponential(const Extents& extents, const Operand& scale = 1);
  Variable gamma(const Extents& extents, const Operand& shape, const Operand& scale = 1);
  Variable beta(const Extents& extents, const Operand& a, const Operand& b);
  /// A standard normal between two bounds, either of which may be infinite.
  Variable truncated_normal(const Extents& extents, const Operand& low, const Operand& high);
  /// These two are int64. The mean and the number of trials may be up to 2^52.
  Variable poisson(const Extents& extents, const Operand& mean);
  Variable binomial(const Extents& extents, const Operand& trials, const Operand& probability);
  /// These two are vectors, whose axis comes after `extents`. Only the lower triangle of `covariance` is read.
  Variable dirichlet(const Extents& extents, const Operand& concentrations);
  Variable multivariate_normal(const Extents& extents, const Operand& mean, const Operand& covariance);

 private:
  /// Uniform float64 that are neither 0 nor 1.
  Variable open_fractions(const Extents& extents, Variables parameters);
  /// The logarithms of gamma variables, in float64. The variables themselves may underflow.
  Variable log_gamma(const Extents& extents, const Variable& shape, const Variables& parameters);
  /// The bits for a draw with these parameters. `vectorize` looks at the parameters to tell whether each member of a
  /// batch gets its own draw.
  Variable bits_for(const Extents& extents, Variables parameters);

  Shared state_;
  std::uint64_t draws_ = 0;
};

/// The generator behind all draws: Threefry-2x32 with 20 rounds, elementwise. Each uint64 holds two words, with the
/// first in its low half.
Variable threefry(const Operand& key, const Operand& counter);

}  // namespace kroton
