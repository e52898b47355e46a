// Many threads that build, compile, call, update and read. `./run sanitize-threads` runs this under ThreadSanitizer.

#include <kroton/io.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <future>
#include <latch>
#include <thread>

#include "support/helpers.h"
#include "support/scratch_folder.h"

namespace kroton::testing {
namespace {

constexpr int thread_count = 8;

/// Runs `work` on so many threads, which start together, and adds up what they return. Catch2 is for one thread only.
int total_over_threads(int count, const std::function<int(int thread)>& work) {
  std::latch start(count);
  std::vector<std::future<int>> results;
  for (int thread = 0; thread < count; ++thread) {
    results.push_back(std::async(std::launch::async, [&, thread] {
      start.arrive_and_wait();
      return work(thread);
    }));
  }
  int total = 0;
  for (std::future<int>& result : results) total += result.get();
  return total;
}

/// Passes its operand on, after `action`.
ExternalOp doing(std::function<void()> action) {
  return ExternalOp({.name = "doing",
                     .results_like = [](const Variables& inputs) { return inputs; },
                     .compute =
                         [action = std::move(action)](std::span<const Tensor> inputs, std::span<Tensor> results) {
                           action();
                           results[0] = inputs[0];
                         }});
}

bool is_uniform(const Tensor& tensor) {
  return std::ranges::adjacent_find(tensor.data<double>(), std::not_equal_to()) == tensor.data<double>().end();
}

TEST_CASE("8 threads make 10,000 increments each, and none is lost") {
  const ScopedConfig mode(GENERATE(as<std::string>(), "mode=FAST_RUN", "mode=FAST_COMPILE"));
  const Shared counter = shared(0);
  const auto increment = [&] { return function({}, counter, {.updates = {{counter, counter + 1}}}); };
  const Function common = increment();
  std::vector<std::atomic<int>> times_seen(80'000);
  total_over_threads(thread_count, [&](int thread) {
    const Function f = thread % 2 == 0 ? common : increment();
    for (int call = 0; call < 10'000; ++call) ++times_seen.at(f()[0].item<std::size_t>());
    return 0;
  });
  CHECK(counter.get_value().item<int>() == 80'000);
  CHECK(std::ranges::all_of(times_seen, [](const std::atomic<int>& times) { return times == 1; }));
}

TEST_CASE("nobody sees half an update, in whatever order functions name their variables") {
  IN_EVERY_MODE();
  const ScratchFolder folder;
  const Shared a = shared(Tensor::zeros({3000}), "a"), b = shared(Tensor::zeros({3000}), "b");
  const Shared resized = shared(Tensor::zeros({5}), "resized");
  const Function forwards = function({}, {}, {.updates = {{a, a + 1}, {b, b - 1}}});
  const Function backwards = function({}, {}, {.updates = {{b, b + 2}, {a, a - 2}}});
  const Function spread = function({}, max(abs(a + b)) + (max(resized) - min(resized)));
  const auto is_sound = [&](int thread, int round) {
    if (thread < 2) return (thread == 0 ? forwards : backwards)().empty();
    if (thread < 5) return spread()[0].item<double>() == 0;
    if (thread == 5) return is_uniform(a.get_value()) && is_uniform(resized.get_value());
    if (thread == 6) resized.set_value(Tensor::full({5 + round % 7}, 1.0 * round));
    if (thread == 6 || round % 20 != 0) return true;
    save_weights(folder / "both.safetensors", {a, b});
    const TensorFile saved = load_safetensors(folder / "both.safetensors");
    return saved.tensors.at("a").at<double>({0}) == -saved.tensors.at("b").at<double>({-1});
  };
  CHECK(total_over_threads(thread_count, [&](int thread) {
          int faults = 0;
          for (int round = 0; round < 200; ++round) faults += is_sound(thread, round) ? 0 : 1;
          return faults;
        }) == 0);
  CHECK(a.get_value() == Tensor::full({3000}, -200.0));
}

TEST_CASE("threads build, differentiate, print and compile graphs that share nodes") {
  const Variable x = dvector("x");
  const Shared w = shared(doubles({1, 2, 3}), "w"), calls = shared(0, "calls");
  const Variable common = log(1 + exp(x * w));
  const Function shared_function = function({x}, sum(common) + calls * 0);
  CHECK(total_over_threads(thread_count, [&](int thread) {
          common.named("hidden " + std::to_string(thread));
          calls.set_default_update(calls + 1);
          const Variable repeated = scan({.states = {common}, .steps = 2}, [&](const ScanStep& at) {
                                      return StepResults{.next = at.states[0] * (thread + 1)};
                                    }).last[0];
          const Variable slope = grad(sum(repeated), x);
          const Function f = function({x}, {slope, calls}, {.mode = static_cast<Mode>(thread % 3), .profile = true});
          const bool is_printed = !pp(slope).empty() && !debugprint(f).empty() && !debugprint(shared_function).empty();
          const Tensor got = f(Tensor::zeros({3}))[0];
          shared_function(Tensor::zeros({thread % 2 == 0 ? 3 : 1}));
          return is_printed && got.at<double>({1}) == (thread + 1) * (thread + 1) ? 0 : 1;
        }) == 0);
  CHECK(calls.get_value().item<int>() == thread_count);
}

TEST_CASE("calls that only read run side by side") {
  IN_EVERY_MODE();
  const Shared w = shared(2.0);
  std::atomic<int> arrived = 0;
  const auto wait_for_all = [&] {
    for (++arrived; arrived < 3;) std::this_thread::yield();
  };
  const Variable x = dscalar("x");
  const Function f = function({x}, doing(wait_for_all)(x * w)[0] + x);
  CHECK(total_over_threads(3, [&](int thread) { return f(thread + 1)[0].item<int>(); }) == 3 + 6 + 9);
}

TEST_CASE("calls that have a variant go on while another variant is compiled") {
  const ScopedConfig restored;
  std::promise<void> is_compiling, has_called;
  std::atomic<bool> holds_up = false;
  config().print = [&](std::string_view) {
    if (!holds_up.exchange(false)) return;
    is_compiling.set_value();
    has_called.get_future().wait();
  };
  const Variable x = dvector("x");
  const Function f = function({x}, sum(x), {.trace_rewrites = {"scheduling"}});
  f(Tensor::ones({3}));
  holds_up = true;
  auto other = std::async(std::launch::async, [&] { return f(Tensor::ones({5}))[0].item<int>(); });
  is_compiling.get_future().wait();
  CHECK(f(Tensor::ones({3}))[0].item<int>() == 3);
  CHECK(f.stats().compilations == 1);
  has_called.set_value();
  CHECK(other.get() == 5);
}

TEST_CASE("a callback may read its call's variables and use others, but not change the former") {
  IN_EVERY_MODE();
  const Shared w = shared(1.0, "w"), other = shared(0.0, "other");
  const Function twice = function({}, 2 * w);
  std::function<void()> action = [&] { other.set_value(twice()[0].item<double>() + w.get_value().item<double>()); };
  const Function f = function({}, {}, {.updates = {{w, doing([&] { action(); })(w + 1)[0]}}});
  f();
  CHECK(other.get_value().item<double>() == 3);
  CHECK(twice()[0].item<double>() == 4);

  action = [&] { w.set_value(9.0); };
  CHECK_ERROR(f(), GraphError, "w (float64[]) cannot be changed from within a call");
  action = [&] { f(); };
  CHECK_ERROR(f(), GraphError, "cannot be changed from within a call");
  action = [] {};
  f();
  CHECK(w.get_value().item<double>() == 3);
}

TEST_CASE("callbacks that need each other's variables get an error, and do not deadlock") {
  const std::array variables{shared(0.0), shared(0.0)};
  std::latch both_inside(2);
  CHECK(total_over_threads(2, [&](int thread) {
          const Shared& own = variables.at(thread);
          const ExternalOp peek = doing([&] {
            both_inside.arrive_and_wait();
            variables.at(1 - thread).get_value();
          });
          try {
            function({}, {}, {.updates = {{own, peek(own + 1)[0]}}})();
            return 0;
          } catch (const GraphError&) {
            return 1;
          }
        }) == 1);
  CHECK((variables[0] + variables[1]).eval().item<double>() == 1);
}

TEST_CASE("a callback's helper thread reads a variable although a writer waits for the callback") {
  const Shared w = shared(1.0);
  std::jthread writer;
  double seen = 0;
  const ExternalOp helped = doing([&] {
    writer = std::jthread([&] { w.set_value(2.0); });
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    seen = std::async(std::launch::async, [&] { return w.get_value().item<double>(); }).get();
  });
  function({}, helped(w))();
  writer.join();
  CHECK(seen == 1);
  CHECK(w.get_value().item<double>() == 2);
}

TEST_CASE("threads that draw from one random stream get different draws") {
  RandomStreams random(1);
  std::vector<Variables> draws(thread_count);
  total_over_threads(thread_count, [&](int thread) {
    for (int i = 0; i < 20; ++i) draws[thread].push_back(random.bits({}));
    return 0;
  });
  Variables all;
  for (const Variables& own : draws) all.insert(all.end(), own.begin(), own.end());
  std::vector<std::uint64_t> bits =
      function({}, stack(all), {.mode = Mode::FastCompile})()[0].to_vector<std::uint64_t>();
  std::ranges::sort(bits);
  CHECK(std::ranges::adjacent_find(bits) == bits.end());
}

TEST_CASE("replicas train side by side, on code that is compiled once") {
  const Shared w = shared(Tensor::zeros({100}), "w"), rate = shared(1.0, "rate");
  const Function step = function({}, {}, {.updates = {{w, w + rate}}});
  CHECK(total_over_threads(thread_count, [&](int thread) {
          const Shared own = shared(Tensor::full({100}, 1.0 * thread));
          const Function replica = step.copy({.swap = {{w, own}}});
          for (int call = 0; call < 500; ++call) replica();
          return own.get_value() == Tensor::full({100}, 500.0 + thread) ? 0 : 1;
        }) == 0);
  CHECK(step.stats().compilations == 1);
  CHECK(w.get_value() == Tensor::zeros({100}));
}

TEST_CASE("calls work from within an OpenMP region", "[openmp]") {
  const Variable x = fmatrix("x");
  const Shared calls = shared(0);
  const Function total = function({x}, sum(dot(x, x))), count = function({}, {}, {.updates = {{calls, calls + 1}}});
  const Tensor ones = Tensor::ones({128, 128}, DType::Float32);
  int right = 0;
#pragma omp parallel for num_threads(4) reduction(+ : right)
  for (int i = 0; i < 200; ++i) {
    right += total(ones)[0].item<int>() == 128 * 128 * 128 ? 1 : 0;
    count();
  }
  CHECK(right == 200);
  CHECK(calls.get_value().item<int>() == 200);
}

/// Whether `work` returns true in a child of fork. A child that hangs is ended.
bool holds_in_child(const std::function<bool()>& work) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit([&]() noexcept { return work() ? 0 : 1; }());
  }
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
}

TEST_CASE("a child of fork calls and compiles while other threads did, and finds no half update", "[fork]") {
  const ScopedConfig uncached("cache=false");
  const Shared w = shared(Tensor::zeros({200'000}));
  const Function step = function({}, {}, {.updates = {{w, w + 1}}});
  const Variable x = dscalar("x");
  const auto compiles = [&](double factor) { return function({x}, factor * x)(2.0)[0].item<double>() == 2 * factor; };
  const std::jthread caller([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) step();
  });
  const std::jthread compiler([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) compiles(3);
  });
  for (int round = 0; round < 20; ++round) {
    CHECK(holds_in_child([&] {
      const auto before = w.get_value().at<double>({0});
      step();
      return w.get_value() == Tensor::full({200'000}, before + 1) && compiles(5);
    }));
  }
}

TEST_CASE("fork does not wait for a call that is held up in a callback, and the child finds it undone", "[fork]") {
  IN_EVERY_MODE();
  const Shared w = shared(1.0);
  std::atomic<bool> holds_up = true;
  std::atomic<bool> is_inside = false;
  const ExternalOp held = doing([&] {
    is_inside = true;
    while (holds_up) std::this_thread::yield();
  });
  const Function step = function({}, {}, {.updates = {{w, held(w + 1)[0]}}});
  {
    const std::jthread first([&] { step(); });
    while (!is_inside) std::this_thread::yield();
    const std::jthread second([&] { step(); });
    CHECK(holds_in_child([&] {
      holds_up = false;
      step();
      return w.get_value().item<double>() == 2;
    }));
    holds_up = false;
  }
  CHECK(w.get_value().item<double>() == 3);
}

}  // namespace
}  // namespace kroton::testing
