// Debug mode, shown faults that are planted in an op, and rounding that is no fault.

#include <random>

#include "ops/core/primitive.h"
#include "support/helpers.h"

namespace kroton::testing {
namespace {

/// The identity in the reference evaluator, and `fault` of each element in native code.
class Planted final : public Primitive {
 public:
  explicit Planted(Scalar (*fault)(Scalar)) : fault_(fault) {}

  std::string_view name() const override { return "planted"; }
  std::vector<ExtentList> result_shapes(ShapeContext& context) const override { return {context.shape(0)}; }
  void evaluate(const Evaluation& evaluation) const override { evaluation.result() = evaluation.input(0).copy(); }
  std::vector<Derivative> pull_back(const Pullback& /*pullback*/) const override { return {}; }
  std::vector<Batched> batch(const Batching& /*batching*/) const override { return {}; }

  std::vector<Array> lower(Lowering& lowering) const override {
    return {lowering.define(lowering.result_shape(), [&](const Scalars& position) {
      return fault_(lowering.read(lowering.input(0), position));
    })};
  }

 private:
  Scalar (*fault_)(Scalar);
};

Variable planted(const Variable& x, Scalar (*fault)(Scalar)) { return apply<Planted>({x}, fault).named("suspect"); }

Scalar one_more(Scalar x) { return x + 1; }

TEST_CASE("Each mode takes its own path, and Debug takes both") {
  const Variable x = dvector("x"), suspect = planted(x, [](Scalar x) { return select(x == 2, x + 5, x); });
  const auto call = [&](Mode mode, const Tensor& argument) {
    return function({x}, {x, suspect}, {.mode = mode})(argument)[1];
  };
  check_close(call(Mode::FastRun, counting({4})), doubles({0, 1, 7, 3}));
  check_close(call(Mode::FastCompile, counting({4})), doubles({0, 1, 2, 3}));
  check_close(call(Mode::Debug, counting({2})), doubles({0, 1}));
  CHECK_ERROR(call(Mode::Debug, counting({4})), MismatchError, "element 2 of output 1", "suspect", "7 in native code",
              "2 in the reference");
}

TEST_CASE("Debug sees faults that are small, not finite, or in integers") {
  const ScopedConfig debug("mode=Debug");
  struct Row {
    Tensor argument;
    Scalar (*fault)(Scalar);
  };
  const std::vector<Row> rows{
      {doubles({1, 2}), [](Scalar x) { return x * (1 + 1e-9); }},
      {floats({1, 2}), [](Scalar x) { return x * 1.001; }},
      {doubles({1e-200}), [](Scalar x) { return x * 2; }},
      {doubles({1e9, 1e-6}), [](Scalar x) { return select(x < 1, -x, x); }},
      {doubles({0, 1}), [](Scalar x) { return x / x; }},
      {doubles({1, not_a_number}), [](Scalar x) { return select(x > 0, x, 0); }},
      {doubles({infinity}), [](Scalar x) { return -x; }},
      {integers({std::int64_t{1} << 60}), one_more},
      {bools({1}), [](Scalar x) { return ~x; }},
  };
  for (const Row& row : rows) {
    CAPTURE(row.argument);
    const Variable x = vector("x", row.argument.dtype());
    CHECK_ERROR(function({x}, planted(x, row.fault))(row.argument), MismatchError, "suspect");
  }
}

TEST_CASE("Debug compares updates, and a mismatch changes no shared variable") {
  const Shared good = shared(doubles({1}), "good"), bad = shared(doubles({1}), "bad");
  const Function f =
      function({}, {}, {.updates = {{good, good + 1}, {bad, planted(bad, one_more)}}, .mode = Mode::Debug});
  CHECK_ERROR(f(), MismatchError, "the update of bad");
  check_close(good.get_value(), doubles({1}));
  check_close(bad.get_value(), doubles({1}));
}

TEST_CASE("Debug compares shapes and failures") {
  const ScopedConfig debug("mode=Debug");
  const Variable n = lscalar("n"), suspect = planted(n, one_more);
  CHECK_ERROR(function({n}, arange(suspect))(2), MismatchError, "shape [3] in native code", "[2] in the reference");
  const Function divide = function({n}, floor_div(1, suspect));
  CHECK_ERROR(divide(-1), MismatchError, "only native code fails", "division by zero");
  CHECK_ERROR(divide(0), MismatchError, "only the reference fails", "division by zero");
}

TEST_CASE("Debug raises no alarm where float32 sums cancel") {
  std::mt19937 random(1);
  std::uniform_real_distribution<float> large(-1e4, 1e4);
  std::vector<float> values;
  for (int i = 0; i < 5'000; ++i) {
    values.push_back(large(random));
    values.push_back(-values.back());
  }
  std::ranges::shuffle(values, random);

  const Variable x = fvector("x");
  const Variables zero_but_for_rounding{sum(x), dot(x, abs(x)), sum(x - mean(x)), cumsum(x)[-1], sum(tanh(x / 1e4))};
  const Outputs fast = function({x}, zero_but_for_rounding)(values);
  const Outputs reference = function({x}, zero_but_for_rounding, {.mode = Mode::FastCompile})(values);
  REQUIRE(std::abs(fast[0].item<float>() - reference[0].item<float>()) > 1e-3 * std::abs(reference[0].item<float>()));
  const Outputs checked = function({x}, zero_but_for_rounding, {.mode = Mode::Debug})(values);
  CHECK(std::ranges::equal(checked, fast));
}

TEST_CASE("Debug raises no alarm while a float32 network trains") {
  std::mt19937 random(1);
  std::uniform_real_distribution<float> uniform(-1, 1);
  const auto noise = [&](const Shape& shape) {
    Tensor tensor = Tensor::empty(shape, DType::Float32);
    for (float& value : tensor.data<float>()) value = uniform(random);
    return tensor;
  };
  const Shared w = shared(noise({50, 40})), v = shared(noise({40, 10}));
  const Variable logits = dot(relu(tanh(dot(noise({30, 50}), w))), v);
  const Variable loss = -mean(log_softmax(logits)(arange(30), arange(30) % 10));
  const std::vector<Variable> slopes = grad(loss, {w, v});
  const Function step = function({}, {loss, slopes[0], slopes[1]},
                                 {.updates = {{w, w - slopes[0]}, {v, v - slopes[1]}}, .mode = Mode::Debug});
  const auto first_loss = step()[0].item<float>();
  for (int call = 0; call < 10; ++call) step();
  CHECK(step()[0].item<float>() < first_loss / 2);
}

TEST_CASE("rounding explains a difference in a value that a computed argmin picks") {
  const Variable x = dvector("x"), y = dvector("y"), costs = dvector("costs");
  const Variable cancelled = sin(x) * 1.1 + x * 0.3 - y;
  const Function pick =
      function({x, y, costs}, stack({cancelled, cancelled * 0})[argmin(costs * x)], {.mode = Mode::Debug});
  for (double at = 0.1; at < 1; at += 0.01) {
    const double nearly = std::sin(at) * 1.1 + at * 0.3 - 1e-6;
    CHECK(pick(doubles({at}), doubles({nearly}), doubles({1, 2}))[0].item<double>() == Approx(1e-6));
  }
}

}  // namespace
}  // namespace kroton::testing
