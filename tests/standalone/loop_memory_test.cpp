// How much memory loops keep. A function holds its working memory between calls, where the allocator's totals show it.

#include "support/heap.h"
#include "support/helpers.h"

namespace kroton::testing {
namespace {

constexpr std::int64_t megabyte = 1 << 20;

/// What a call leaves allocated, once a first one has compiled the function for any number of steps.
std::int64_t bytes_kept(const Function& f, const Tensor& start, std::int64_t steps, Outputs& outputs) {
  f.into(outputs, start, 1);
  const std::int64_t before = heap_bytes_in_use();
  f.into(outputs, start, steps);
  CHECK(f.stats().compilations == 1);
  return heap_bytes_in_use() - before;
}

StepResults sine(const ScanStep& at) { return {.next = sin(at.states[0]), .collect = 2 * at.states[0]}; }

TEST_CASE("A million steps without a gradient need no more memory than one") {
  const Variable x = dvector("x"), steps = lscalar("steps");
  const ScanResults run = scan({.states = {x}, .steps = steps}, sine);
  Outputs outputs;
  const Function few =
      function({x, steps}, {run.states[0][-1], run.collected[0][slice(-4, none)], run.collected[0][0]});
  CHECK(bytes_kept(few, counting({4}), 1'000'000, outputs) < 4096);
  CHECK(bytes_kept(function({x, steps}, sum(run.collected[0])), counting({4}), 1'000'000, outputs) > 30 * megabyte);
}

TEST_CASE("Forward mode through a loop keeps no steps, to the second order and in a Jacobian") {
  const Variable x = dvector("x"), steps = lscalar("steps"), w = x[0];
  const auto body = [&](const ScanStep& at) {
    return StepResults{.next = ifelse(at.number % 2 == 0, sin(at.states[0] * w), at.states[0] + x)};
  };
  const Variable y = square(scan({.states = {x}, .steps = steps}, body).last[0]), slope = Rop(y, x, x);
  Outputs outputs;
  CHECK(bytes_kept(function({x, steps}, {y, slope, Rop(slope, x, x), jacobian(y, x)}), counting({4}), 100'000,
                   outputs) < 4096);
}

TEST_CASE("The memory of a loop that stops early follows the steps taken, in its gradient too") {
  const Variable x = dvector("x"), limit = lscalar("limit");
  const ScanResults run = scan({.states = {x}, .steps = limit}, [](const ScanStep& at) {
    return StepResults{.next = at.states[0] * at.states[0], .until = at.number == 9};
  });
  const Function f = function({x, limit}, {run.states[0], grad(sum(run.states[0]), x)});
  Outputs outputs;
  CHECK(bytes_kept(f, Tensor::ones({100}), 1'000'000'000'000, outputs) < megabyte);
  CHECK(outputs[0] == Tensor::ones({10, 100}));
  CHECK(outputs[1] == Tensor::full({100}, 2046.0));
}

TEST_CASE("Checkpoints give the same gradient in a small part of the memory, and truncation needs a fixed amount") {
  const Variable x = dvector("x"), steps = lscalar("steps");
  const auto gradient = [&](ScanOptions options) {
    options.states = {x};
    options.steps = steps;
    return function({x, steps}, grad(sum(scan(options, sine).states[0][-1]), x));
  };
  Outputs plain, checkpointed, truncated;
  const std::int64_t whole = bytes_kept(gradient({}), counting({1000}), 10'000, plain);
  CHECK(bytes_kept(gradient({.checkpoint_every = 100}), counting({1000}), 10'000, checkpointed) < whole / 20);
  CHECK(checkpointed[0] == plain[0]);
  CHECK(bytes_kept(gradient({.truncate_gradient = 10}), counting({1000}), 10'000, truncated) < whole / 500);
}

TEST_CASE("A state that is written an element at a time is neither copied nor recorded at each step") {
  using Write = std::function<Variable(const Variable& all, const Variable& i)>;
  const Write plain = [](auto& all, auto& i) { return set_subtensor(all[i], sin(all[i - 1]) * all[i]); };
  const Write in_branch = [&](auto& all, auto& i) { return ifelse(i % 3 == 0, all, plain(all, i)); };
  const Write read_in_branch = [](auto& all, auto& i) {
    return set_subtensor(all[i], sin(ifelse(i % 3 == 0, 1.0, all[i - 1])));
  };
  const Write in_loop = [&](auto& all, auto& i) {
    const auto body = [&](const ScanStep& at) { return StepResults{.next = in_branch(at.states[0], i - at.number)}; };
    return scan({.states = {all}, .steps = 2}, body).last[0];
  };
  for (int number = 0; const Write& write : {plain, in_branch, read_in_branch, in_loop}) {
    CAPTURE(number++);
    const Variable x = dvector("x"), steps = lscalar("steps");
    const auto body = [&](const ScanStep& at) { return StepResults{.next = write(at.states[0], at.number)}; };
    const Variable cost = sum(square(scan({.states = {x}, .steps = steps}, body).last[0]));
    const Variable masked = sum(where(x > 0, scan({.states = {sin(x)}, .steps = steps}, body).last[0], 0));
    for (const Variable& derivative : {grad(cost, x), Rop(cost, x, x), grad(masked, x), Rop(masked, x, x)}) {
      const Function f = function({x, steps}, derivative, {.profile = true});
      Outputs outputs;
      CHECK(bytes_kept(f, Tensor::ones({5000}), 500, outputs) < megabyte / 8);
      for (const Profile::Kernel& kernel : f.profile().kernels)
        CHECK((kernel.title.find("5000") == std::string::npos || kernel.calls <= 2));
    }
  }
}

}  // namespace
}  // namespace kroton::testing
