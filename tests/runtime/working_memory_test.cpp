// A function gives back the working memory that its calls have stopped needing, on the host and on a GPU.

#include <barrier>
#include <latch>
#include <thread>

#include "cuda/stand_in/stand_in.h"
#include "support/heap.h"
#include "support/helpers.h"

namespace kroton::testing {
namespace {

constexpr std::int64_t megabyte = 1 << 20;
/// So many float64 are 8 MB.
constexpr std::int64_t many = 1 << 20;
/// As the manual has it.
constexpr int patience = 128;

/// Runs the test's functions on one device, and counts that device's memory.
class OnDevice {
 public:
  explicit OnDevice(Device device) : device_(device) {
    config().device = device;
    if (device == Device::Cuda) use_stand_in();
  }

  std::int64_t bytes() const { return device_ == Device::Cpu ? heap_bytes_in_use() : stand_in_counts().bytes_held; }

  /// `call` takes a count of elements. Its large call must take at least 8 MB, which small calls must then give back.
  void check_gives_back(const std::function<void(std::int64_t)>& call, Location where = Location::current()) const {
    INFO(place(where) << (device_ == Device::Cpu ? "on the host" : "on the GPU"));
    call(9);
    call(10);
    const std::int64_t before = bytes();
    call(many);
    for (int i = 0; i < patience - 2; ++i) call(10);
    CHECK(bytes() - before > 7 * megabyte);
    for (int i = 0; i < 4; ++i) call(10);
    CHECK(bytes() - before < megabyte);
    call(many);
  }

 private:
  ScopedConfig restored_;
  Device device_;
};

/// The sum of 1, 2, ... n, through an array of n elements.
Variable triangle(const Variable& ones) { return sum(cumsum(ones)); }
Tensor triangle_of(std::int64_t n) { return static_cast<double>(n * (n + 1)) / 2; }

TEST_CASE("The arena, arrays whose size values decide, and copies of arguments go back") {
  const OnDevice device(GENERATE(Device::Cpu, Device::Cuda));
  const Variable x = dvector("x"), count = lscalar("count");
  const Function early = function({x}, triangle(x)), late = function({count}, triangle(ones({count})));
  device.check_gives_back([&](std::int64_t n) { CHECK(early(Tensor::ones({n}))[0] == triangle_of(n)); });
  device.check_gives_back([&](std::int64_t n) { CHECK(late(n)[0] == triangle_of(n)); });

  const Function converted = function({x}, sum(x)), doubled = function({x}, 2 * x);
  device.check_gives_back(
      [&](std::int64_t n) { CHECK(converted(Tensor::ones({n}, DType::Int8))[0].item<int>() == n); });
  device.check_gives_back(
      [&](std::int64_t n) { CHECK(doubled(Tensor::ones({n}, DType::Int8))[0].at<int>({-1}) == 2); });
}

TEST_CASE("A loop's stacks go back, and so does the memory of a branch that is no longer taken") {
  const OnDevice device(Device::Cpu);
  const Variable x = dscalar("x"), count = lscalar("count");
  const ScanResults run = scan({.states = {x}, .steps = count}, [](const ScanStep& at) {
    return StepResults{.next = square(at.states[0]) - at.states[0] + 1, .until = at.states[0] < 0};
  });
  const Function slope = function({x, count}, grad(run.last[0], x));
  device.check_gives_back([&](std::int64_t n) { CHECK(slope(1.0, n)[0] == Tensor(1.0)); });

  const Function seldom = function({count}, ifelse(count > 10, triangle(ones({count})), 0.0));
  device.check_gives_back([&](std::int64_t n) { CHECK(seldom(n)[0] == triangle_of(n > 10 ? n : 0)); });
}

TEST_CASE("An update's spare goes back, and the variable keeps its value") {
  const OnDevice device(GENERATE(Device::Cpu, Device::Cuda));
  // The two swap their memory in every call, so either may have the large block when it goes.
  const int extra_calls = GENERATE(0, 1);
  const Variable x = dvector("x");
  const Shared last = shared(doubles({0}));
  const Function f = function({x}, sum(last), {.updates = {{last, x + last[0]}}});
  double total = 0;
  std::int64_t size = 1;
  device.check_gives_back([&](std::int64_t n) {
    for (int i = 0; i <= (n == many ? extra_calls : 0); ++i)
      CHECK(f(Tensor::ones({n}))[0] == Tensor(total++ * static_cast<double>(std::exchange(size, n))));
  });
}

TEST_CASE("The memory of a call that has failed goes back") {
  const OnDevice device(GENERATE(Device::Cpu, Device::Cuda));
  const Variable x = dvector("x"), i = lscalar("i");
  const Function f = function({x, i}, cumsum(x)[i]);
  device.check_gives_back([&](std::int64_t n) {
    if (n == many) return CHECK_ERROR(f(Tensor::ones({n}), n), IndexError, "out of range");
    CHECK(f(Tensor::ones({n}), 4)[0] == Tensor(5.0));
  });
}

TEST_CASE("FastCompile gives back its copies of arguments") {
  const OnDevice device(Device::Cpu);
  const Variable x = dvector("x");
  const Function f = function({x}, x[0], {.mode = Mode::FastCompile});
  device.check_gives_back([&](std::int64_t n) { CHECK(f(Tensor::ones({n}, DType::Int8))[0] == Tensor(1.0)); });
}

TEST_CASE("What a variant keeps between calls goes when other variants have taken over, and is made again") {
  const Variable x = dvector("x"), y = dvector("y");
  const Shared steps = shared(Tensor::ones({many}));
  const Function f = function({x, y}, cumsum(steps)[cast(sum(x * y), DType::Int64)]);
  const auto call = [&](std::int64_t rows) { CHECK(f(Tensor::ones({rows}), Tensor::ones({3}))[0] == Tensor(4.0)); };
  call(3);
  call(1);
  const std::int64_t with_both = heap_bytes_in_use();
  for (int i = 0; i < patience; ++i) call(1);
  CHECK(with_both - heap_bytes_in_use() > 7 * megabyte);
  call(3);
  CHECK(f.stats().compilations == 2);
}

TEST_CASE("A function that is compiled ahead or frozen keeps its memory") {
  const Variable x = dvector("x");
  const Function f = function({In(x, {.free_axes = {0}})}, triangle(x));
  f(Tensor::ones({many}));
  GENERATE(false, true) ? f.freeze() : void(f.compile({{10}}));
  const std::int64_t before = heap_bytes_in_use();
  for (int i = 0; i < 3 * patience; ++i) f(Tensor::ones({10}));
  CHECK(std::abs(heap_bytes_in_use() - before) < megabyte);
}

TEST_CASE("On a GPU too, memory goes back during calls that allocate nothing") {
  const OnDevice device(Device::Cuda);
  const Variable x = dvector("x");
  const Function f = function({In(x, {.free_axes = {0}})}, triangle(x));
  f(Tensor::ones({many}));
  f(Tensor::ones({10}));
  const StandInCounts before = stand_in_counts();
  for (int i = 0; i < 2 * patience; ++i) CHECK(f(Tensor::ones({10}))[0] == triangle_of(10));
  CHECK(stand_in_counts().allocations == before.allocations);
  CHECK(before.bytes_held - device.bytes() > 15 * megabyte);
}

TEST_CASE("The memory of threads that have ended goes back, and that of idle ones after a pause") {
  const ScopedConfig restored;
  constexpr int callers = 3;
  std::barrier all_in_a_call(callers);
  config().print = [&](std::string_view line) {
    if (line.ends_with(std::to_string(many))) all_in_a_call.arrive_and_wait();
  };
  const Variable x = dvector("x");
  const Function f = function({In(x, {.free_axes = {0}})}, triangle(x) + print(shape(x, 0), "size"));
  const auto make_small_calls = [&] {
    for (int i = 0; i < 3 * patience; ++i) CHECK(f(Tensor::ones({10}))[0] == Tensor(65.0));
  };
  make_small_calls();
  const std::int64_t before = heap_bytes_in_use();

  const bool threads_stay = GENERATE(false, true);
  std::latch have_called(callers), may_end(threads_stay ? 1 : 0);
  std::vector<std::jthread> threads;
  for (int i = 0; i < callers; ++i) {
    threads.emplace_back([&] {
      f(Tensor::ones({many}));
      have_called.count_down();
      may_end.wait();
    });
  }
  have_called.wait();
  if (!threads_stay) threads.clear();
  CHECK(heap_bytes_in_use() - before > callers * 7 * megabyte);
  make_small_calls();
  if (threads_stay) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1100));
    make_small_calls();
    may_end.count_down();
  }
  CHECK(heap_bytes_in_use() - before < megabyte);
}

}  // namespace
}  // namespace kroton::testing
