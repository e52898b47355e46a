// How many launches and how much memory a call takes on a GPU, as the stand-in counts them.

#include <kroton/nn.h>

#include "cuda/stand_in/stand_in.h"
#include "support/helpers.h"

namespace kroton::testing {
namespace {

/// The kernels and the calls of libraries in a warm call.
std::int64_t launches_of(const Function& f, const std::vector<Tensor>& arguments = {}) {
  f.call(arguments);
  const StandInCounts before = stand_in_counts();
  f.call(arguments);
  const StandInCounts after = stand_in_counts();
  return after.commands - before.commands + after.commands_in_graphs - before.commands_in_graphs;
}

struct OnStandIn {
  OnStandIn() { use_stand_in(); }
  ScopedConfig flags{"device=cuda, floatX=float32"};
};

TEST_CASE_METHOD(OnStandIn, "the update of 700 parameters takes a few launches") {
  Updates updates;
  std::vector<Shared> weights;
  const Variable rate = fscalar("rate");
  for (int i = 0; i < 700; ++i) {
    const Shared weight = weights.emplace_back(shared(Tensor::full({3 + i % 11, 40}, static_cast<float>(i))));
    const Shared slope = shared(Tensor::ones(weight.get_shape(), f32)),
                 velocity = shared(Tensor::zeros(weight.get_shape(), f32));
    updates.emplace_back(velocity, 0.5 * velocity + slope);
    updates.emplace_back(weight, weight - rate * (0.5 * velocity + slope));
  }
  CHECK(launches_of(function({rate}, {}, {.updates = updates}), {Tensor(2.0F)}) < 10);
  for (int i = 0; i < 700; ++i)
    CHECK(weights[i].get_value() == Tensor::full(weights[i].get_shape(), static_cast<float>(i - 5)));
}

TEST_CASE_METHOD(OnStandIn, "a chain of tiny kernels, and kernels over the same rows, are one launch") {
  const Variable x = fmatrix("x");
  const Variable centred = x - mean(x);
  CHECK(launches_of(function({x}, centred / sqrt(mean(square(centred)))), {counting({5, 7}, f32)}) == 1);
  CHECK(launches_of(function({x}, softmax(x)), {Tensor::ones({300, 1000}, f32)}) == 1);
  CHECK(launches_of(function({x}, softmax(x)), {Tensor::ones({5000, 10}, f32)}) == 1);
}

TEST_CASE_METHOD(OnStandIn, "a small recurrent loop and its gradient take as many launches at any length") {
  const Variable xs = ftensor3("xs"), w = fmatrix("w");
  const Variable last =
      foldl([&](const Variable& h, const Variable& x) { return tanh(dot(h, w) + x); }, xs, zeros_like(xs[0]));
  const auto launches_for = [&](std::int64_t steps) {
    return launches_of(function({xs, w}, grad(sum(last), w)),
                       {Tensor::ones({steps, 16, 64}, f32), Tensor::zeros({64, 64}, f32)});
  };
  CHECK(launches_for(20) < 10);
  CHECK(launches_for(200) == launches_for(20));
}

TEST_CASE_METHOD(OnStandIn, "a small loop decides its branches without the host") {
  const Variable xs = dvector("xs");
  const Variable last =
      foldl([](const Variable& h, const Variable& x) { return ifelse(x > h, x, h / 2); }, xs, constant(0.0));
  const Function f = function({xs}, last);
  const std::int64_t downloads = stand_in_counts().downloads;
  CHECK(f(doubles({4, 1, 1, 8, 2}))[0].item<double>() == 4);
  CHECK(stand_in_counts().downloads == downloads + 1);
}

TEST_CASE_METHOD(OnStandIn, "a transposed convolution needs no copies of its input") {
  const Variable x = ftensor4("x"), w = ftensor4("w");
  const Function f = function({x, w}, conv_transpose2d(x, w, {.stride = 8}));
  const Tensor image = Tensor::ones({2, 64, 16, 16}, f32), filter = Tensor::ones({64, 2, 16, 16}, f32);
  const std::int64_t before = stand_in_counts().bytes_held;
  const Tensor result = f(image, filter)[0];
  CHECK(result.at<int>({1, 1, 20, 20}) == 4 * 64);
  // Besides the three tensors, the filter and the result are each held once more, in the order of the phases.
  CHECK(stand_in_counts().bytes_held - before < 3 * 4 * (image.size() + filter.size() + result.size()));
}

TEST_CASE_METHOD(OnStandIn, "a call whose output stays on the GPU waits once") {
  const Variable x = dvector("x");
  const Function twice = function({x}, 2 * x, {.outputs_on_device = true});
  const Tensor there = doubles({1, 2}).to(Device::Cuda);
  const std::int64_t waits = stand_in_counts().waits;
  for (int call = 0; call < 10; ++call) twice(there);
  CHECK(stand_in_counts().waits == waits + 10);
}

}  // namespace
}  // namespace kroton::testing
