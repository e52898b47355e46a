// Random numbers, as a counter-based generator and ordinary ops on its bits.

#include <kroton/assertion.h>
#include <kroton/elementwise.h>
#include <kroton/indexing.h>
#include <kroton/random.h>
#include <kroton/reductions.h>

#include <algorithm>
#include <atomic>
#include <numbers>

#include "graph/diagnostics.h"
#include "graph/site.h"
#include "ops/core/axes.h"
#include "ops/core/loaders.h"
#include "ops/core/promotion.h"
#include "ops/elementwise/scalar_op.h"
#include "ops/random/draw.h"
#include "ops/random/samplers.h"
#include "ops/random/threefry.h"

namespace kroton {
namespace {

constexpr ScalarOp threefry_op{
    .name = "threefry",
    .domain = Domain::Bits,
    .value = [](Scalar key, Scalar counter) { return threefry_bits(key, counter); },
    .reference = [](std::uint64_t key, std::uint64_t counter) { return threefry_bits(key, counter); },
};

Tensor first_state(std::uint64_t seed) { return array<std::uint64_t>({seed, 0}); }

DType float_or_default(std::optional<DType> dtype) {
  const DType chosen = checked_dtype(dtype ? *dtype : config().floatX);
  if (!is_float(chosen)) reject<TypeError>("{} is not a float dtype", chosen);
  return chosen;
}

/// A number in [0, 1), made from as many bits as the float holds exactly. It goes through a signed integer, because
/// hardware converts those fastest.
Variable fraction_of(const Variable& bits, DType dtype) {
  const int digits = detail::by_precision(dtype, 24, 53);
  const Variable whole = cast(bits, integer_dtype(size_of(dtype), true)) & ((std::int64_t{1} << digits) - 1);
  return cast(whole, dtype) * std::ldexp(1.0, -digits);
}

/// The digits that come after those of a float32 fraction, made from bits that the fraction does not use. Without them,
/// no event could be rarer than 2^-24.
Variable further_digits_of(const Variable& bits, DType dtype) {
  return cast(cast(floor_div(bits, std::uint64_t{1} << 35), DType::Int32), dtype) * 0x1p-53;
}

/// The fraction as a float64, with all of its digits.
Variable fine_fraction_of(const Variable& bits, DType dtype) {
  const Variable leading = cast(fraction_of(bits, dtype), DType::Float64);
  return dtype == DType::Float64 ? leading : leading + further_digits_of(bits, DType::Float64);
}

}  // namespace

Variable threefry(const Operand& key, const Operand& counter) {
  const Site site(key, "threefry");
  if (!is_integer(key.dtype()) || !is_integer(counter.dtype()))
    reject<TypeError>("{} and {} are not both integers", key, counter);
  return apply(threefry_op, {cast(key, DType::UInt64), cast(counter, DType::UInt64)});
}

RandomStreams::RandomStreams(std::uint64_t seed, Location where)
    : state_(shared(first_state(seed), "random state", {}, where)) {
  const Site site(where, "RandomStreams");
  state_.set_default_update(state_ + array<std::uint64_t>({0, 1}));
}

void RandomStreams::seed(std::uint64_t seed) const { state_.set_value(first_state(seed)); }

Variable RandomStreams::bits(const Extents& extents, Location where) {
  const Site site(where, "bits");
  return bits_for(extents, {});
}

Variable RandomStreams::bits_for(const Extents& extents, Variables parameters) {
  std::ranges::copy(extents, std::back_inserter(parameters));
  const Variable key =
      key_of_draw(threefry(threefry(state_[0], state_[1]), std::atomic_ref(draws_)++), std::move(parameters));
  return threefry(key, reshape(arange(size(zeros(extents, DType::Bool))), extents));
}

Variable RandomStreams::open_fractions(const Extents& extents, Variables parameters) {
  // An odd multiple of 2^-53, so that the fraction and its complement have the same distribution.
  return fraction_of(bits_for(extents, std::move(parameters)) | 1, DType::Float64);
}

Variable RandomStreams::uniform(const Extents& extents, std::optional<DType> dtype, Location where) {
  const Site site(where, "uniform");
  const DType chosen = float_or_default(dtype);
  return fraction_of(bits(extents), chosen);
}

Variable RandomStreams::normal(const Extents& extents, std::optional<DType> dtype, Location where) {
  const Site site(where, "normal");
  // Box and Muller's transform. Each draw has a statement of its own, so that every compiler makes them in the same
  // order.
  const DType chosen = float_or_default(dtype);
  const Variable radius_bits = bits(extents);
  // The probability of a larger radius. In the far tail a float32 fraction is too coarse for it, and the distribution
  // would end at 5.8 standard deviations.
  const Variable coarse = 1 - fraction_of(radius_bits, chosen);
  const Variable chance = select(coarse > 0x1p-12, coarse, cast(1 - fine_fraction_of(radius_bits, chosen), chosen));
  const Variable radius = sqrt(-2 * log(chance));
  const Variable angle = 2 * std::numbers::pi * uniform(extents, dtype);
  return radius * cos(angle);
}

Variable RandomStreams::bernoulli(const Extents& extents, const Operand& probability) {
  const Site site(probability, "bernoulli");
  const DType dtype = float_for(probability.dtype());
  const Variable drawn = bits_for(extents, {probability});
  const Variable gap = broadcast_to(cast(probability, dtype), extents) - fraction_of(drawn, dtype);
  // The gap is exact wherever the further digits decide, so this stays in float32.
  return dtype == DType::Float32 ? further_digits_of(drawn, dtype) < gap : gap > 0;
}

Variable RandomStreams::integers(const Extents& extents, const Operand& low, const Operand& high) {
  const Site site(low, "integers");
  if (!is_integer(low.dtype()) || !is_integer(high.dtype()))
    reject<TypeError>("{} and {} are not both integers", low, high);
  const Variable first = broadcast_to(exact_int64(low), extents);
  const Variable end = broadcast_to(exact_int64(high), extents);
  const Variable width = cast(select(first < end, end - first, 1), DType::UInt64);
  return assert_that(first + cast(bits_for(extents, {low, high}) % width, DType::Int64), first < end,
                     "the range is empty");
}

Variable RandomStreams::categorical(const Operand& weights) {
  const Site site(weights, "categorical");
  const Variable is_valid = all(isfinite(weights) && weights >= 0, {.axis = -1}) && any(weights > 0, {.axis = -1});
  Variable shares = cast(
      assert_that(weights, is_valid, "a row's weights must be finite and not negative, and not all 0"), DType::Float64);
  // Only float64 weights are so large or small that their sum could overflow or lose digits.
  if (weights.dtype() == DType::Float64) shares = shares / max(shares, {.axis = -1, .keepdims = true});
  // The classes divide a line by their shares, and the one under a uniform point is drawn.
  const Variable ends = cumsum(shares, {-1});
  const Variable total = max(ends, {.axis = -1, .keepdims = true});
  return sum(ends <= total * fraction_of(bits_for(shape(total), {weights}), DType::Float64), {.axis = -1});
}

Variable RandomStreams::permutation(const Operand& count) {
  const Site site(count, "permutation");
  return argsort(bits({count}));
}

Loaders random_loaders() {
  Loaders loaders = sampler_loaders();
  loaders["threefry"] = [](const SavedNode& node) { return threefry(node.inputs(2)[0], node.input(1)); };
  return loaders;
}

}  // namespace kroton
