// One call on several threads.

#include <kroton/kroton.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cfenv>
#include <cstring>
#include <future>

#include "support/catch.h"
#include "support/guarded_memory.h"
#include "support/random_graph.h"
#include "support/targets.h"

namespace kroton::testing {
namespace {

bool same_bits(std::span<const Tensor> found, std::span<const Tensor> expected) {
  return std::ranges::equal(found, expected, [](const Tensor& a, const Tensor& b) {
    return a.shape() == b.shape() && std::memcmp(a.bytes().data(), b.bytes().data(), a.bytes().size()) == 0;
  });
}

/// A network's loss and gradients, some statistics and a scatter with repeats: kernels of every kind, worth sharing.
Function network(int threads) {
  const Variable x = fmatrix("x");
  const Variable hidden = fmatrix("hidden");
  const Variable last = fmatrix("last");
  const Variable loss = -mean(log_softmax(dot(tanh(dot(x, hidden) / 30), last)));
  Variables outputs = grad(loss, {hidden, last});
  outputs.insert(outputs.end(), {loss, sum(x), var(x, {.axis = 0}), cumsum(x, {0})});
  const Variable elements = flatten(x);
  outputs.push_back(inc_subtensor(zeros({4}, DType::Float32)[cast(elements, DType::Int32)], elements));
  return TargetSettings{.threads = threads}.compile({In(x, {.free_axes = {0}}), hidden, last}, outputs);
}

std::vector<Tensor> network_arguments(std::int64_t batch) {
  Random random(batch);
  return {random.fractions({batch, 150}, DType::Float32), random.fractions({150, 130}, DType::Float32),
          random.fractions({130, 70}, DType::Float32)};
}

/// Every output and updated value, over two rounds of shapes. A call that is refused adds nothing.
std::vector<Tensor> run_on_fractions(const RandomGraph& graph, const TargetSettings& target) {
  const Function f = target.compile(graph.inputs, graph.outputs, graph.updates);
  Random random(1);
  std::vector<Tensor> results;
  for (const int round : {0, 1}) {
    const auto data_for = [&](const Leaf& leaf) {
      return random.fractions(leaf.shape_in(round), leaf.dtype(), leaf.spread);
    };
    for (const Leaf& leaf : graph.shared_leaves) Shared(leaf.variable).set_value(data_for(leaf));
    std::vector<Tensor> arguments;
    std::ranges::transform(graph.input_leaves, std::back_inserter(arguments), data_for);
    GuardedMemory memory(round == 0 ? Edge::Last : Edge::First);
    if (is_refused([&] { std::ranges::copy(memory.call(f, arguments, {}), std::back_inserter(results)); })) continue;
    for (const auto& [updated, next] : graph.updates) results.push_back(Shared(updated).get_value());
  }
  return results;
}

TEST_CASE("1, 2 and 5 threads give the same bits for random graphs") {
  for (const std::uint64_t seed : seeds(8)) {
    Random random(seed);
    const RandomGraph graph(random, 2, 300'000);
    TargetSettings target = every_target[seed % every_target.size()];
    target.threads = 1;
    const std::vector<Tensor> expected = run_on_fractions(graph, target);
    for (const int threads : {2, 5}) {
      target.threads = threads;
      INFO("seed " << seed << ", " << target << "\n" << graph.describe(0));
      CHECK(same_bits(run_on_fractions(graph, target), expected));
    }
  }
}

TEST_CASE("1, 2 and 5 threads give the same bits for a network, call after call") {
  const Function alone = network(1);
  const Function together = network(GENERATE(2, 5));
  for (const std::int64_t batch : {1000, 37, 2049}) {
    const std::vector<Tensor> arguments = network_arguments(batch);
    const Outputs expected = alone.call(arguments);
    for (int call = 0; call < 10; ++call) CHECK(same_bits(together.call(arguments), expected));
  }
}

TEST_CASE("a child of fork calls a function that its parent ran on threads") {
  const Function f = network(5);
  const std::vector<Tensor> arguments = network_arguments(1000);
  const Outputs expected = f.call(arguments);

  const pid_t child = fork();
  REQUIRE(child >= 0);
  if (child == 0) {
    // A child that waits for workers which it does not have is ended, and so fails the test.
    alarm(120);
    _exit([&]() noexcept { return same_bits(f.call(arguments), expected) ? 0 : 1; }());
  }
  int status = 0;
  REQUIRE(waitpid(child, &status, 0) == child);
  CHECK(status == 0);
  CHECK(same_bits(f.call(arguments), expected));
}

TEST_CASE("workers take the caller's rounding mode") {
  const Variable x = fvector("x");
  const Function third = TargetSettings{.threads = 5}.compile({x}, {x / 3});
  const Tensor ones = Tensor::ones({2'000'000}, DType::Float32);
  const auto thirds_rounding = [&](int mode) {
    std::fesetround(mode);
    Outputs outputs = third(ones);
    std::fesetround(FE_TONEAREST);
    return outputs;
  };
  const std::array above{Tensor::full(ones.shape(), 0x1.555556p-2F)};
  const std::array below{Tensor::full(ones.shape(), 0x1.555554p-2F)};
  for (int call = 0; call < 20; ++call) {
    CHECK(same_bits(thirds_rounding(FE_TONEAREST), above));
    CHECK(same_bits(thirds_rounding(FE_DOWNWARD), below));
  }
}

TEST_CASE("several threads call one function at once") {
  constexpr std::array batches{500, 333, 64, 3};
  const Function alone = network(1);
  const Function f = network(2);
  // Whichever call comes first chooses the schedule, and with it the order of additions.
  for (const Function& either : {alone, f}) either.compile({{500, 150}, {150, 130}, {130, 70}});

  std::vector<Outputs> expected;
  for (const int batch : batches) expected.push_back(alone.call(network_arguments(batch)));
  std::vector<std::future<int>> wrong_calls;
  for (std::size_t i = 0; i < batches.size(); ++i) {
    wrong_calls.push_back(std::async(std::launch::async, [&, i] {
      const std::vector<Tensor> arguments = network_arguments(batches[i]);
      int wrong = 0;
      for (int call = 0; call < 100; ++call) wrong += same_bits(f.call(arguments), expected[i]) ? 0 : 1;
      return wrong;
    }));
  }
  for (std::future<int>& wrong : wrong_calls) CHECK(wrong.get() == 0);
}

TEST_CASE("several threads make one function compile at once") {
  const Variable x = lmatrix("x");
  const Function total = TargetSettings{}.compile({x}, {sum(x)});
  std::vector<std::future<std::int64_t>> totals;
  for (int i = 0; i < 4; ++i) {
    totals.push_back(std::async(std::launch::async, [&, i] {
      return total(Tensor::ones({100 + i, 1000 + i / 2}, DType::Int64))[0].item<std::int64_t>();
    }));
  }
  for (int i = 0; i < 4; ++i) CHECK(totals[i].get() == (100 + i) * (1000 + i / 2));
}

}  // namespace
}  // namespace kroton::testing
