#pragma once

#include <kroton/shaping.h>
#include <kroton/shared.h>

#include <cstdint>
#include <optional>

namespace kroton {

/// Makes random variables. Each is one draw within a call, wherever it is used, and a new one in the next call.
///
/// A seed gives the same bits in every mode and on any number of threads. A float dtype is `floatX` by default.
class RandomStreams {
 public:
  explicit RandomStreams(std::uint64_t seed = 0, Location where = Location::current());
  /// A copy would repeat the original's draws.
  RandomStreams(const RandomStreams&) = delete;
  RandomStreams& operator=(const RandomStreams&) = delete;
  RandomStreams(RandomStreams&&) = default;
  RandomStreams& operator=(RandomStreams&&) = default;
  ~RandomStreams() = default;

  /// Starts again from a seed.
  void seed(std::uint64_t seed) const;
  /// The seed and the number of calls so far, as two uint64. Its default update counts a call.
  const Shared& state() const { return state_; }

  /// A new stream, independent of this one, whose draws do not change. Its seed follows from this one's state and from
  /// how many streams have been spawned at that state, so a run repeats, and so does one that goes on from a
  /// checkpoint.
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
  /// For each row along the last axis, a position drawn in proportion to the weights there, which are not negative.
  Variable categorical(const Operand& weights);
  /// 0 to `count` - 1, in any order.
  Variable permutation(const Operand& count);

 private:
  /// Bits for a draw with these parameters, by which `vectorize` tells whether the draw is each member's own.
  Variable bits_for(const Extents& extents, Variables parameters);

  Shared state_;
  std::uint64_t draws_ = 0;
};

/// The generator: Threefry-2x32 with 20 rounds, elementwise. Each uint64 holds the first word in its low half.
Variable threefry(const Operand& key, const Operand& counter);

}  // namespace kroton
