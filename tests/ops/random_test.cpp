#include <numbers>

#include "support/helpers.h"

namespace kroton::testing {
namespace {

constexpr std::int64_t samples = 60'000;

/// Pearson's test of how often each number from 0 up was drawn, at about four standard deviations.
void check_fit(const Tensor& drawn, const std::vector<double>& probabilities, Location where = Location::current()) {
  std::vector<double> counts(probabilities.size());
  for (const std::size_t value : drawn.to_vector<std::size_t>()) ++counts.at(value);
  double statistic = 0;
  for (std::size_t i = 0; i < counts.size(); ++i) {
    const double expected = probabilities[i] * static_cast<double>(drawn.size());
    if (counts[i] != expected) statistic += (counts[i] - expected) * (counts[i] - expected) / expected;
  }
  const auto freedom = static_cast<double>(counts.size() - 1);
  INFO(place(where));
  CHECK(statistic < freedom + 4 * std::sqrt(2 * freedom) + 4);
}

std::vector<double> evenly(int count) {
  std::vector<double> probabilities(count, 1.0 / count);
  return probabilities;
}

TEST_CASE("Threefry gives its published test vectors") {
  IN_EVERY_MODE();
  const Variable key = vector("key", DType::UInt64), counter = vector("counter", DType::UInt64);
  const Outputs got = function({key, counter}, threefry(key, counter))(
      array<std::uint64_t>({0, 0xFFFFFFFFFFFFFFFF, 0x0370734413198A2E}),
      array<std::uint64_t>({0, 0xFFFFFFFFFFFFFFFF, 0x85A308D3243F6A88}));
  CHECK(got[0] == array<std::uint64_t>({0x99BA4EFE6B200159, 0xBB002BE71CB996FC, 0x483DF7A0C4923A9C}));
}

TEST_CASE("Each distribution passes a goodness-of-fit test") {
  RandomStreams random(7);
  for (const DType dtype : {DType::Float32, DType::Float64}) {
    const Variable u = random.uniform({samples}, dtype), z = cast(random.normal({samples}, dtype), DType::Float64);
    check_fit(floor(64 * u).eval(), evenly(64));
    check_fit(floor(32 * erfc(z / std::numbers::sqrt2)).eval(), evenly(64));
    // Two draws are independent, and so are neighbours within one.
    check_fit((8 * floor(8 * u) + floor(8 * random.uniform({samples}, dtype))).eval(), evenly(64));
    check_fit((8 * floor(8 * u[slice(0, none, 2)]) + floor(8 * u[slice(1, none, 2)])).eval(), evenly(64));
  }
  check_fit(random.bernoulli({300, 200}, 0.3).eval(), {0.7, 0.3});
  check_fit((random.integers({samples}, -3, 4) + 3).eval(), evenly(7));
  check_fit(random.categorical(broadcast_to(doubles({2, 0, 5, 3}), {samples, 4})).eval(), {0.2, 0, 0.5, 0.3});

  const Variable order = random.permutation(3);
  const Function shuffle = function({}, 2 * order[0] + (order[1] > order[2]));
  std::vector<std::int64_t> orders(6000);
  for (std::int64_t& one : orders) one = shuffle()[0].item<std::int64_t>();
  check_fit(orders, evenly(6));
}

TEST_CASE("A seed gives the same bits in every mode and on any number of threads") {
  const auto two_calls = [](const char* flags) {
    const ScopedConfig settings(flags);
    RandomStreams random(11);
    const Function f = function({}, random.uniform({300, 301}));
    return std::vector{f()[0], f()[0]};
  };
  const std::vector<Tensor> reference = two_calls("mode=FAST_COMPILE");
  CHECK(reference[0] != reference[1]);
  for (const char* flags : {"threads=1", "threads=5", "mode=Debug"}) CHECK(two_calls(flags) == reference);
}

TEST_CASE("A draw is one draw within a call, to a gradient too, and a seed starts again") {
  IN_EVERY_MODE();
  RandomStreams random(3);
  const Variable x = dvector("x"), noise = random.normal(shape(x));
  const Function f = function({x}, {noise, grad(sum(x * noise), x)});
  const Outputs first = f(counting({5}));
  CHECK(first[0] == first[1]);
  CHECK(f(counting({5}))[0] != first[0]);
  CHECK(random.state().get_value() == array<std::uint64_t>({3, 2}));
  random.seed(3);
  CHECK(f(counting({5}))[0] == first[0]);
  CHECK_ERROR_HERE(random.integers({2}, 5, 5).eval(), ValueError, "integers", "the range is empty");
}

/// Among the first draws of these seeds are the lowest float32 uniform, and the highest.
constexpr std::uint64_t seed_of_lowest = 872, seed_of_highest = 122547;
constexpr std::int64_t draws_to_search = 4096;

TEST_CASE("A float32 probability counts to its last digit, and gives the draws of a uniform below it") {
  IN_EVERY_MODE();
  CHECK(min(RandomStreams(seed_of_lowest).uniform({draws_to_search}, DType::Float32)).eval() == Tensor(0.F));
  const Variable p = fscalar("p");
  const Variable count = sum(RandomStreams(seed_of_lowest).bernoulli({draws_to_search}, p));
  const auto successes = [&](float probability) { return count.eval({{p, probability}}).item<std::int64_t>(); };
  for (const float tiny : {0.F, 1e-38F, 1e-12F}) CHECK(successes(tiny) == 0);
  CHECK(successes(0x1p-24F) == 1);
  CHECK(successes(1) == draws_to_search);
  CHECK(RandomStreams(1).bernoulli({draws_to_search}, Tensor(0.3F)).eval() ==
        (RandomStreams(1).uniform({draws_to_search}, DType::Float32) < 0.3).eval());
}

TEST_CASE("A float32 normal has tails past those that 24 bits give") {
  IN_EVERY_MODE();
  const Variable last = max(RandomStreams(seed_of_highest).uniform({draws_to_search}, DType::Float32));
  CHECK(last.eval() == Tensor(1 - 0x1p-24F));
  const Variable largest = max(abs(RandomStreams(seed_of_highest).normal({draws_to_search}, DType::Float32)));
  CHECK(largest.eval().item<double>() > std::sqrt(-2 * std::log(0x1p-24)) + 0.01);
}

TEST_CASE("A categorical draw takes huge weights, and refuses those that are no distribution") {
  RandomStreams random(5);
  const Variable weights = dvector("weights");
  const Function f = function({weights}, random.categorical(broadcast_to(weights, {samples, 2})));
  check_fit(f(doubles({1e308, 1e308}))[0], evenly(2));
  for (const Tensor& bad : {doubles({0, 0}), doubles({-1, 2}), doubles({1, not_a_number})}) {
    CHECK_ERROR(f(bad), ValueError, "categorical", "weights");
  }
}

}  // namespace
}  // namespace kroton::testing
