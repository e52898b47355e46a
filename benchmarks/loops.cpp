// How the costs of a loop grow: compile time and memory with its steps, and time with the size of an array that it
// carries and writes an element at a time.

#include <fmt/format.h>
#include <kroton/kroton.h>
#include <malloc.h>

#include <algorithm>
#include <array>
#include <functional>
#include <iostream>
#include <limits>
#include <string_view>

#include "timing.h"

namespace kroton::bench {
namespace {

constexpr std::int64_t million = 1'000'000;

template <class Work>
double least_seconds(Work work) {
  double least = std::numeric_limits<double>::infinity();
  for (int trial = 0; trial < 5; ++trial) least = std::min(least, batch_seconds(work, 1));
  return least;
}

/// A function keeps its working memory between calls, so what a call leaves allocated is its peak.
template <class... Arguments>
double kilobytes_of_call(const Function& f, Outputs& outputs, const Arguments&... arguments) {
  const auto in_use = [] {
    const auto totals = mallinfo2();
    return static_cast<double>(totals.uordblks + totals.hblkhd);
  };
  const double before = in_use();
  f.into(outputs, arguments...);
  return (in_use() - before) / 1000;
}

Variable settled(const Variable& start, const Variable& steps, std::optional<std::int64_t> checkpoint_every = {}) {
  const auto body = [](const ScanStep& at) { return StepResults{.next = sin(at.states[0])}; };
  return sum(scan({.states = {start}, .steps = steps, .checkpoint_every = checkpoint_every}, body).last[0]);
}

void compile_time() {
  const auto seconds_for = [](std::int64_t steps) {
    return least_seconds([&] {
      const Variable x = dvector("x"), cost = settled(x, steps);
      function({x}, {cost, grad(cost, x)}).compile({{8}});
    });
  };
  const double few = seconds_for(10), many = seconds_for(million);
  fmt::print("Compiling a loop and its gradient: {:.1f} ms for 10 steps, {:.1f} ms for a million. Ratio {:.2f}\n",
             1e3 * few, 1e3 * many, many / few);
}

void fold_memory() {
  const Variable rows = dvector("rows"), start = dvector("start");
  const Variable folded = foldl([](const Variable& x, const Variable& row) { return sin(x + row); }, rows, start);
  const Function f = function({In(rows, {.free_axes = {0}}), start}, folded);
  const Tensor first = Tensor::ones({100});
  Outputs outputs = f(Tensor::ones({10}), first);
  fmt::print("A fold of 100 elements: {:.0f} kB more for a million steps than for 10\n",
             kilobytes_of_call(f, outputs, Tensor::ones({million}), first));
}

/// Returns whether checkpoints leave the gradient as it is.
bool gradient_memory() {
  constexpr std::int64_t steps = 100'000, checkpoint_every = 316;
  const Variable x = dvector("x"), count = lscalar("count");
  const Tensor start = (arange(1000) / 1000.0).eval();
  const auto kilobytes = [&](std::optional<std::int64_t> every, Outputs& outputs) {
    const Function f = function({x, count}, grad(settled(x, count, every), x));
    f.into(outputs, start, 1);
    return kilobytes_of_call(f, outputs, start, steps);
  };
  Outputs plain, checkpointed;
  const double whole = kilobytes({}, plain), part = kilobytes(checkpoint_every, checkpointed);
  const bool agree = plain[0] == checkpointed[0];
  fmt::print("The gradient of {} steps of 1000 elements: {:.1f} MB, and {:.1f} MB with a checkpoint every {}. ", steps,
             whole / 1000, part / 1000, checkpoint_every);
  fmt::print("Ratio {:.4f}; the values {}\n", part / whole, agree ? "are equal" : "DIFFER");
  return agree;
}

/// The array after one step, which changes it at or near `i`.
using Write = std::function<Variable(const Variable& all, const Variable& i, const Variable& x)>;

Variable with_reads(const Variable& all, const Variable& i, const Variable& x) {
  return set_subtensor(all[i], sin(all[i - 1]) * all[i] + x * all[0]);
}

const std::array<std::pair<std::string_view, Write>, 8> writes{{
    {"set", [](auto& all, auto& i, auto& x) { return set_subtensor(all[i], sin(x * i)); }},
    {"inc", [](auto& all, auto& i, auto& x) { return inc_subtensor(all[i], x * all[i - 1]); }},
    {"set, with reads", with_reads},
    {"set twice", [](auto& all, auto& i, auto& x) { return with_reads(with_reads(all, i, x), i - 2, x); }},
    {"in an inner loop",
     [](auto& all, auto& i, auto& x) {
       const auto body = [&](const ScanStep& at) {
         return StepResults{.next = with_reads(at.states[0], i - at.number, x)};
       };
       return scan({.states = {all}, .steps = 3}, body).last[0];
     }},
    {"a read on one side",
     [](auto& all, auto& i, auto& x) { return set_subtensor(all[i], sin(ifelse(i % 3 == 0, x, x + all[i - 1]))); }},
    {"on one side", [](auto& all, auto& i, auto& x) { return ifelse(i % 3 == 0, all, with_reads(all, i, x)); }},
    {"on both sides",
     [](auto& all, auto& i, auto& x) { return ifelse(all[i] > 0, with_reads(all, i, x), inc_subtensor(all[i], x)); }},
}};

void time_writes(std::string_view name, const Write& write) {
  const Variable start = dvector("start"), x = dscalar("x"), steps = lscalar("steps");
  const auto body = [&](const ScanStep& at) {
    return StepResults{.next = write(at.states[0], at.number % shape(start, 0), x)};
  };
  const Variable cost = sum(square(scan({.states = {start}, .steps = steps}, body).last[0]));
  for (const bool is_gradient : {false, true}) {
    const auto seconds = [&](std::int64_t size, std::int64_t count) {
      const Function f = function({start, x, steps}, is_gradient ? grad(cost, {start, x}) : Variables(cost));
      const Tensor first = Tensor::full({size}, 0.25);
      Outputs outputs = f(first, 0.125, count);
      return least_seconds([&] { f.into(outputs, first, 0.125, count); });
    };
    const double usual = seconds(100'000, 100'000);
    fmt::print("{:<20}{:<10}{:>10.1f}{:>22.2f}{:>22.2f}\n", name, is_gradient ? "gradient" : "value", 1e4 * usual,
               seconds(100'000, 400'000) / usual, usual / seconds(1'000, 100'000));
  }
}

}  // namespace
}  // namespace kroton::bench

int main() try {
  using namespace kroton::bench;
  compile_time();
  fold_memory();
  const bool agree = gradient_memory();
  fmt::print("\n100,000 steps that each write into a carried array of 100,000 elements\n");
  fmt::print("{:>40}{:>22}{:>22}\n", "ns a step", "4 times the steps", "over 1,000 elements");
  for (const auto& [name, write] : writes) time_writes(name, write);
  return agree ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "kroton-bench-loops: " << error.what() << '\n';
  return 2;
}
