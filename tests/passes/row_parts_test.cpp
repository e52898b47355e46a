// Runs of kernels, and loops, that threads divide once by their rows.

#include <kroton/nn.h>

#include "export_driver/exported_function.h"
#include "support/guarded_memory.h"
#include "support/listings.h"
#include "support/random_data.h"
#include "support/targets.h"

namespace kroton::testing {
namespace {

bool is_divided(const Function& function) { return has_kernel(function, " parts: "); }

void check_near(const Outputs& got, const Outputs& want) {
  for (std::size_t i = 0; i < want.size(); ++i) {
    INFO("output " << i << ": got " << got[i] << ", wanted " << want[i]);
    CHECK(got[i].shape() == want[i].shape());
    CHECK(std::ranges::equal(got[i].to_vector<double>(), want[i].to_vector<double>(),
                             [](double a, double b) { return std::abs(a - b) <= 1e-10 * (1 + std::abs(b)); }));
  }
}

/// A recurrent cell and its gradients. Its loss is added up in a state, and also collected step by step.
struct Cell {
  explicit Cell(Random& random, int width) {
    const Shared w = shared(random.fractions({width, width}, DType::Float64, 1)),
                 b = shared(random.fractions({width}, DType::Float64, 1));
    const ScanResults run = scan({.sequences = {x}, .states = {start, 1.5, 1.0}}, [&](const ScanStep& at) {
      const Variable h = tanh(dot(at.states[0], w) / width + b * at.states[0] + at.slices[0] * at.states[2]);
      return StepResults{.next = {h, at.states[1] + mean(h * h), at.states[2] * 0.9}, .collect = {sum(h, {0}), h}};
    });
    results = {run.last[1], run.last[2], run.collected[0], run.collected[1]};
    for (const Variable& gradient : grad(sum(sin(run.last[0])), Variables{w, b, start, x})) results.push_back(gradient);
  }

  Variable x = dtensor3("x"), start = dmatrix("start");
  Variables results;
};

TEST_CASE(
    "a loop that is divided by rows gives the reference's values for any batch, and the same bits on any threads") {
  for (const std::uint64_t seed : seeds(3)) {
    Random random(seed);
    const int width = random.pick({24, 33});
    TargetSettings target = every_target[seed % every_target.size()];
    CAPTURE(seed, width, target);
    const Cell cell(random, width);
    const Function reference = reference_function({cell.x, cell.start}, cell.results);
    const Function native = target.compile({cell.x, cell.start}, cell.results);
    target.threads = 1;
    const Function serial = target.compile({cell.x, cell.start}, cell.results);
    for (const std::int64_t batch : {random.pick({32, 37, 64}), 101, 17, 1, 0}) {
      CAPTURE(batch);
      const std::vector arguments{random.fractions({40, batch, width}, DType::Float64, 1),
                                  random.fractions({batch, width}, DType::Float64, 1)};
      const Outputs want = reference.call(arguments);
      GuardedMemory memory(Edge::Last);
      const Outputs got = memory.call(native, arguments, {want.begin(), want.size()});
      CHECK(is_divided(native));
      // The mean of no rows is NaN.
      if (batch == 0) continue;
      check_near(got, want);
      const Outputs alone = serial.call(arguments);
      for (std::size_t i = 0; i < got.size(); ++i) CHECK(got[i] == alone[i]);
    }
  }
}

TEST_CASE("a loop whose rows depend on each other is not divided") {
  const Variable start = dmatrix("start");
  const std::vector<std::function<Variable(const Variable&)>> steps{
      [](const Variable& h) { return tanh(h - mean(h, {0})); },
      [](const Variable& h) { return tanh(h + h[slice(none, none, -1)]); },
      [](const Variable& h) { return tanh(h + transpose(h)); }, [](const Variable& h) { return tanh(h * max(h)); }};
  for (const auto& step : steps) {
    const Variable last = scan({.states = {start}, .steps = 30}, [&](const ScanStep& at) {
                            return StepResults{.next = step(at.states[0])};
                          }).last[0];
    const Function native = TargetSettings{}.compile({start}, last);
    const std::vector arguments{Random(0).fractions({48, 48}, DType::Float64, 1)};
    check_near(native.call(arguments), reference_function({start}, last).call(arguments));
    CHECK_FALSE(is_divided(native));
  }
}

TEST_CASE("a state that magnifies a sum over the rows does not overflow where the rows cancel") {
  const Variable start = fmatrix("start");
  const std::vector<std::function<Variable(const Variable&)>> doublings{[](const Variable& s) { return 2 * s; },
                                                                        [](const Variable& s) { return s + s; },
                                                                        [](const Variable& s) { return s / 0.5; }};
  Tensor rows = Tensor::ones({64, 64}, DType::Float32);
  std::ranges::fill(rows.data<float>().subspan(32 * 64), -1.0F);
  for (const auto& twice : doublings) {
    const ScanResults run = scan({.states = {start, constant(0.0F)}, .steps = 140}, [&](const ScanStep& at) {
      const Variable h = sign(tanh(at.states[0]));
      return StepResults{.next = {h, twice(at.states[1]) + sum(h)}};
    });
    CHECK(TargetSettings{}.compile({start}, run.last[1])(rows)[0].item<float>() == 0);
  }
}

TEST_CASE("a small network's training step is divided by rows, in this process and in an export") {
  const ScopedConfig wide("floatX=float64");
  const Variable x = dmatrix("x");
  const auto step_in = [&](Mode mode) {
    Random random(1);
    const Shared first = shared(random.fractions({16, 24}, DType::Float64, 1)),
                 second = shared(random.fractions({24, 8}, DType::Float64, 1));
    const Variable loss = -mean(log_softmax(dot(tanh(dot(x, first)), second))(slice(), 0));
    return function(
        {x}, loss,
        {.updates = nn::SGD({{"first", first}, {"second", second}}, {.rate = 0.1, .momentum = 0.5}).minimize(loss),
         .mode = mode});
  };
  const Function native = step_in(Mode::FastRun), reference = step_in(Mode::FastCompile);
  ExportedFunction exported(step_in(Mode::FastCompile), {});
  for (const std::int64_t batch : {301, 301, 250, 3}) {
    CAPTURE(batch);
    const std::vector arguments{Random(batch).fractions({batch, 16}, DType::Float64, 1)};
    const Outputs want = reference.call(arguments);
    check_near(native.call(arguments), want);
    check_near(exported.call(arguments), want);
    CHECK(is_divided(native));
  }
}

}  // namespace
}  // namespace kroton::testing
