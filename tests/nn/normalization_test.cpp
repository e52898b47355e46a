#include <kroton/nn.h>

#include <sstream>

#include "support/near.h"

using namespace kroton;
using namespace kroton::testing;

namespace {

/// The definition, for [batch, channels, length].
Variable plain_batch_norm(const Variable& x, const nn::BatchNorm& norm) {
  const Variable standard = (x - mean(x, {{0, 2}, true})) / sqrt(var(x, {{0, 2}, true}) + 1e-5);
  return standard * expand_dims(norm.weight, 1) + expand_dims(norm.bias, 1);
}

}  // namespace

TEST_CASE("Batch norm has the derivatives of its definition, to the third order") {
  nn::Initializer init(1, DType::Float64);
  const nn::BatchNorm norm(init, 3);
  norm.weight.set_value(init.normal({3}));
  const Shared x = shared(init.normal({20, 3, 2}), "x");
  const Tensor direction = init.normal({20, 3, 2});

  Variable got = norm(x, nn::training), want = plain_batch_norm(x, norm);
  for (int order = 0; order <= 3; ++order) {
    INFO("order " << order);
    check_near(got.eval(), want.eval(), 1e-12);
    const Variable got_cost = sum(sin(got) * direction), want_cost = sum(sin(want) * direction);
    check_near(grad(got_cost, norm.weight).eval(), grad(want_cost, norm.weight).eval(), 1e-12);
    got = grad(got_cost, x);
    want = grad(want_cost, x);
  }
  check_near(jacobian(norm(x, nn::training), x).eval(), jacobian(plain_batch_norm(x, norm), x).eval(), 1e-12);
}

TEST_CASE("Batch norm keeps its digits when the mean dwarfs the spread, or the first example is far out") {
  IN_EVERY_MODE();
  nn::Initializer init;
  const nn::BatchNorm norm(init, 3);
  Tensor values = init.normal({256, 3, 1});
  for (int example = 0; example < 256; ++example) {
    values.data<float>()[3 * example] += 1e6F;
    values.data<float>()[3 * example + 1] = 1e10F / 3;
  }
  values.data<float>()[2] = 1e4F;
  const Shared x = shared(values, "x");
  const Tensor direction = init.normal({256, 3, 1});

  const Variable got = norm(x, nn::training), want = plain_batch_norm(cast(x, DType::Float64), norm);
  const Outputs out = function({}, {got, want, grad(sum(got * direction), x), grad(sum(want * direction), x)})();
  for (const int channel : {0, 1, 2}) {
    const auto part = [&](const Tensor& all) { return constant(all)(slice(), channel).eval(); };
    check_near(part(out[0]), part(out[1]), 1e-5);
    check_near(part(out[2]), part(out[3]), 1e-5);
  }
}

TEST_CASE("Running statistics follow the training graph, whichever graph is built first") {
  IN_EVERY_MODE();
  nn::Initializer init(0, DType::Float64);
  const nn::BatchNorm norm(init, 1, {.epsilon = 0.5, .momentum = 0.5});
  const Variable x = dmatrix("x");
  const Function before = function({x}, norm(x, nn::evaluation));
  const Variable y = norm(x, nn::training);
  const Function after = function({x}, norm(x, nn::evaluation));
  const Tensor batch = array({{2.0}, {6.0}, {4.0}, {4.0}, {8.0}, {0.0}});

  // Only gradients, as a step has that reports no loss.
  function({x}, grad(sum(y), norm.weight))(batch);
  function({x}, y, {.no_default_updates = true})(batch);
  for (const Function& evaluate : {before, after}) check_close(evaluate(array({{7.0}}))[0], array({{std::sqrt(5.0)}}));
  check_close(norm.running_mean.get_value(), doubles({2}));
  check_close(norm.running_var.get_value(), doubles({4.5}));

  // A layer that is used twice sees both batches.
  function({x}, {y, norm(x + 10, nn::training)})(batch);
  check_close(norm.running_mean.get_value(), doubles({8.5}));
}

TEST_CASE("Batch norm refuses what would spoil its statistics") {
  IN_EVERY_MODE();
  nn::Initializer init(0, DType::Float64);
  const nn::BatchNorm norm(init, 2);
  const Variable x = dmatrix("x");
  const Function train = function({x}, norm(x, nn::training));
  CHECK_ERROR(train(counting({1, 2})), ValueError, "BatchNorm: ", "two or more values");
  CHECK_ERROR(train(counting({0, 2})), ValueError, "two or more values");
  CHECK_ERROR(train(counting({4, 1})), ShapeError, "is 1 where 2 is expected");
  CHECK(norm.running_var.get_value() == doubles({1, 1}));
  CHECK_ERROR_HERE(norm(dvector("v"), nn::evaluation), TypeError, "v (float64[?]) needs 2 or more axes");
  CHECK_ERROR_HERE(nn::BatchNorm(init, 2, {.momentum = 2}), ValueError, "momentum is 2");
}

TEST_CASE("Batch norm in a scan trains only if its running statistics are left out") {
  nn::Initializer init(0, DType::Float64);
  const nn::BatchNorm norm(init, 2);
  const Variable x = constant(init.normal({3, 4, 2}));
  const Variable y = map([&](const Variable& batch) { return norm(batch, nn::training); }, x);
  CHECK_ERROR(function({}, y), GraphError, "BatchNorm: running_mean", "inside a scan");
  check_near(function({}, y[2], {.no_default_updates = true})()[0], norm(x[2], nn::training).eval(), 1e-12);
}

TEST_CASE("Batch norm and its gradient go over the batch three times") {
  nn::Initializer init;
  const nn::BatchNorm norm(init, 8);
  const Variable x = ftensor4("x"), g = ftensor4("g");
  // As in a network, the cotangent depends on the result.
  const Variable y = relu(norm(x, nn::training));
  const Function step =
      function({x, g}, grad(sum(y * g), {x, norm.weight, norm.bias}), {.disable_rewrites = {"splitting by rows"}});
  step.compile({{64, 8, 20, 20}, {64, 8, 20, 20}});
  std::istringstream lines(debugprint(step));
  int passes = 0;
  for (std::string line; std::getline(lines, line);)
    passes += line.starts_with("kernel") && line.find("64") != std::string::npos ? 1 : 0;
  CHECK(passes == 3);
}

TEST_CASE("Layer norm normalises each row") {
  IN_EVERY_MODE();
  nn::Initializer init(0, DType::Float64);
  const nn::LayerNorm norm(init, 2, {.epsilon = 9});
  norm.weight.set_value(doubles({1, 2}));
  norm.bias.set_value(doubles({10, 20}));
  check_close(norm(array({{{1e9, 1e9 + 8}, {5.0, 5.0}}})).eval(), array({{{9.2, 21.6}, {10.0, 20.0}}}));
  verify_grad([&](const Variables& x) { return norm(x[0]); }, {init.normal({3, 2})});
  CHECK_ERROR_HERE(norm(counting({3, 1})).eval(), ShapeError, "LayerNorm: ", "is 1 where 2 is expected");
}
