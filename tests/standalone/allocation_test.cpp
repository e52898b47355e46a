// Warm calls allocate nothing. This program replaces the allocator, so it runs by itself.

#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <new>

#include "support/heap.h"
#include "support/helpers.h"

namespace {

std::atomic<long> allocations = 0;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are the C library's and the sanitizer's
#ifdef __SANITIZE_ADDRESS__

// The sanitizer owns the allocator, and calls this for every form of malloc and new. It also allocates in each new
// thread, whenever that first runs, so only the caller's thread counts.
extern "C" void __sanitizer_malloc_hook(const volatile void* /*memory*/, std::size_t /*size*/) {
  if (gettid() == getpid()) ++allocations;
}

#else

// Every form of new ends in one of these, in any thread and any library.
extern "C" {

void* __libc_malloc(std::size_t size);
void* __libc_calloc(std::size_t count, std::size_t size);
void* __libc_realloc(void* memory, std::size_t size);
void* __libc_memalign(std::size_t alignment, std::size_t size);

void* malloc(std::size_t size) noexcept {
  ++allocations;
  return __libc_malloc(size);
}

void* calloc(std::size_t count, std::size_t size) noexcept {
  ++allocations;
  return __libc_calloc(count, size);
}

void* realloc(void* memory, std::size_t size) noexcept {
  ++allocations;
  return __libc_realloc(memory, size);
}

void* memalign(std::size_t alignment, std::size_t size) noexcept {
  ++allocations;
  return __libc_memalign(alignment, size);
}

void* aligned_alloc(std::size_t alignment, std::size_t size) noexcept { return memalign(alignment, size); }

int posix_memalign(void** memory, std::size_t alignment, std::size_t size) noexcept {
  *memory = memalign(alignment, size);
  return *memory != nullptr ? 0 : ENOMEM;
}
}

#endif
// NOLINTEND(readability-identifier-naming)

namespace kroton::testing {
namespace {

long allocations_in(const std::function<void()>& action) {
  const long before = allocations;
  action();
  return allocations - before;
}

/// Values between -scale and scale, in no simple order.
Tensor noise(const Shape& shape, float scale) {
  Tensor tensor = counting(shape, DType::Float32);
  for (float& value : tensor.data<float>()) value = scale * std::sin(value * value);
  return tensor;
}

/// One step of gradient descent for a 784-500-10 tanh classifier, on 60 samples.
struct Mlp {
  Mlp() {
    for (int sample = 0; sample < 60; ++sample) labels.data<float>()[sample * 10 + sample % 10] = 1;
  }

  static Function make_step() {
    const Variable x = fmatrix("x"), y = fmatrix("y");
    const Shared w1 = shared(noise({784, 500}, 0.05)), b1 = shared(noise({500}, 0.05));
    const Shared w2 = shared(noise({500, 10}, 0.05)), b2 = shared(noise({10}, 0.05));
    const Variable loss = -sum(y * log_softmax(dot(tanh(dot(x, w1) + b1), w2) + b2)) / 60;
    const Variables parameters{w1, b1, w2, b2};
    const std::vector<Variable> slopes = grad(loss, parameters);
    Updates updates;
    for (std::size_t i = 0; i < slopes.size(); ++i)
      updates.emplace_back(parameters[i], parameters[i] - 0.01 * slopes[i]);
    return function({x, y}, loss, {.updates = updates});
  }

  Function step = make_step();
  Tensor samples = noise({60, 784}, 1);
  Tensor labels = Tensor::zeros({60, 10}, DType::Float32);
};

TEST_CASE("The counter sees every way to allocate") {
  constexpr std::align_val_t alignment{256};
  CHECK(allocations_in([&] { std::free(std::malloc(8)); }) == 1);
  CHECK(allocations_in([&] { std::free(std::calloc(8, 8)); }) == 1);
  CHECK(allocations_in([&] { std::free(std::aligned_alloc(256, 256)); }) == 1);
  CHECK(allocations_in([&] { operator delete(operator new(8)); }) == 1);
  CHECK(allocations_in([&] { operator delete(operator new(8, alignment), alignment); }) == 1);
  CHECK(allocations_in([] { Tensor::empty({1000}); }) == 1);
}

TEST_CASE("The first call after compile and freeze allocates nothing") {
  // More threads than any other test here uses, so that their start is part of what is shown.
  const ScopedConfig flags("threads=3");
  const Mlp mlp;
  Outputs outputs = mlp.step.compile({mlp.samples.shape(), mlp.labels.shape()});
  mlp.step.freeze();
  CHECK(allocations_in([&] { mlp.step.into(outputs, mlp.samples, mlp.labels); }) == 0);
  CHECK(outputs[0].item<float>() > 1);
}

TEST_CASE("A thousand warm steps of a network allocate nothing") {
  const ScopedConfig flags("threads=2");
  const Mlp mlp;
  Outputs outputs;
  CHECK(allocations_in([&] { mlp.step.into(outputs, mlp.samples, mlp.labels); }) > 0);
  const float first_loss = outputs[0].item<float>();
  CHECK(allocations_in([&] {
          for (int call = 0; call < 1000; ++call) mlp.step.into(outputs, mlp.samples, mlp.labels);
        }) == 0);
  CHECK(outputs[0].item<float>() < first_loss / 10);
}

TEST_CASE("A frozen function with factorisations allocates nothing in a thousand calls") {
  const std::int64_t side = GENERATE(6, 100);
  const Variable a = dmatrix("a"), b = dvector("b");
  const Function f = function({a, b}, {cho_solve(cholesky(a), b), solve(a, b), eigh(a).values});
  const Tensor matrix = (4 * eye(side)).eval(), vector = Tensor::ones({side});
  Outputs outputs = f.compile({matrix.shape(), vector.shape()});
  f.freeze();
  CHECK(allocations_in([&] {
          for (int call = 0; call < 1000; ++call) f.into(outputs, matrix, vector);
        }) == 0);
  CHECK(outputs[0] == Tensor::full({side}, 0.25));
  CHECK(outputs[1] == outputs[0]);
}

TEST_CASE("A control loop allocates nothing, with spare buffers, borrowed memory and plain arguments") {
  std::vector<double> memory(100), readings(100, 1);
  const Shared history = shared(counting({100})), mirror = shared(Tensor::view(memory.data(), {100}), {.borrow = true});
  const Variable x = dvector("x"), gain = fscalar("gain");
  const Slice backwards = slice(none, none, -1);
  const Function f = function({In(x, {.free_axes = {0}}), gain}, {gain * sort(x), sum(history)},
                              {.updates = {{history, history[backwards]}, {mirror, mirror[backwards] + sum(x)}}});
  Outputs outputs = f.compile({{100}, {}});
  f.freeze();
  CHECK(allocations_in([&] {
          for (const std::size_t count : {100, 7, 0, 50}) f.into(outputs, std::span(readings).first(count), 0.5);
        }) == 0);
  check_close(outputs[0], Tensor::full({50}, 0.5));
  CHECK(memory[0] == 157);
}

TEST_CASE("A warm call allocates only its large outputs") {
  const Variable x = dvector("x");
  const Function small = function({x}, {sum(x), max(x)}), large = function({x}, {sum(x), -x});
  const Tensor argument = counting({100});
  small(argument);
  large(argument);
  CHECK(allocations_in([&] { small(argument); }) == 0);
  CHECK(allocations_in([&] { large(argument); }) == 1);
}

TEST_CASE("Feeding an output back, or masking, allocates nothing once warm") {
  const Variable x = dvector("x");
  const Function f = function({x}, {x[slice(none, none, -1)], x[x > 10]});
  Outputs outputs = f(counting({100}));
  f.into(outputs, outputs[0]);
  CHECK(allocations_in([&] { f.into(outputs, outputs[0]); }) == 0);
  CHECK(outputs[1].size() == 89);
}

/// Has an arena, an array whose size values decide and a spare, each as large as its argument.
struct Growing {
  void call(const Tensor& argument) { f.into(outputs, argument); }

  Variable x = dvector("x");
  Shared last = shared(doubles({0}));
  Function f = function({In(x, {.free_axes = {0}})}, sum(cumsum(x[x > 0])), {.updates = {{last, cumsum(x) - last[0]}}});
  Outputs outputs;
  Tensor large = Tensor::ones({1 << 20}), medium = Tensor::ones({1 << 16}), small = Tensor::ones({10});
};

TEST_CASE("Memory goes back during warm calls that allocate nothing") {
  Growing growing;
  growing.call(growing.large);
  growing.call(growing.medium);
  // The second has the variable's new shape.
  for (int call = 0; call < 2; ++call) growing.call(growing.small);
  const std::int64_t before = heap_bytes_in_use();
  CHECK(allocations_in([&] {
          for (int call = 0; call < 1000; ++call) growing.call(growing.small);
        }) == 0);
  CHECK(before - heap_bytes_in_use() > 24 << 20);
  CHECK(growing.outputs[0] == Tensor(55.0));
}

TEST_CASE("Sizes that take turns allocate nothing") {
  Growing growing;
  const int small_calls = GENERATE(1, 100);
  const auto take_turns = [&] {
    for (int round = 0; round < 3; ++round) {
      growing.call(growing.large);
      for (int call = 0; call < small_calls; ++call) growing.call(growing.small);
      growing.call(growing.medium);
    }
  };
  take_turns();
  CHECK(allocations_in(take_turns) == 0);
}

}  // namespace
}  // namespace kroton::testing
