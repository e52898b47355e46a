// Five residual blocks of 64 filters on a 20 x 20 board, with a policy head and a value head.

#include <kroton/nn.h>

#include <cmath>

#include "noise.h"
#include "workloads.h"

namespace kroton::bench {
namespace {

constexpr DType f32 = DType::Float32;
constexpr int trunk_layers = 10;

std::string trunk(int index) { return "trunk" + std::to_string(index); }

Arrays gomoku_params(int channels, int points, nn::Phase phase) {
  Arrays params{{"reduce", noise({points}, 1, 0.05, f32)}};
  std::uint64_t seed = 0;
  const auto add_layer = [&](const std::string& name, const Shape& filter) {
    seed += 10;
    const Shape width{filter[0]};
    params.emplace_back(name + "_w", noise(filter, seed, std::pow(filter[1] * filter[2] * filter[3], -0.5), f32));
    params.emplace_back(name + "_gamma", near_one(width, seed + 1));
    params.emplace_back(name + "_beta", noise(width, seed + 2, 0.1, f32));
    if (phase == nn::training) return;
    params.emplace_back(name + "_mean", noise(width, seed + 3, 0.1, f32));
    params.emplace_back(name + "_var", near_one(width, seed + 4));
  };
  add_layer("stem", {channels, 5, 3, 3});
  for (int i = 0; i < trunk_layers; ++i) add_layer(trunk(i), {channels, channels, 3, 3});
  add_layer("policy", {1, channels, 1, 1});
  add_layer("value", {1, channels, 1, 1});
  return params;
}

/// A convolution and batch norm. In training that also keeps running statistics, which the peers do not.
Variable layer(const Symbols& p, const std::string& name, const Variable& x, nn::Phase phase) {
  const Shared filter(p.at(name + "_w"));
  const Shape extents = filter.get_value().shape();
  nn::Initializer init;
  nn::BatchNorm norm(init, extents[0]);
  norm.weight = Shared(p.at(name + "_gamma"));
  norm.bias = Shared(p.at(name + "_beta"));
  if (phase == nn::evaluation) {
    norm.running_mean = Shared(p.at(name + "_mean"));
    norm.running_var = Shared(p.at(name + "_var"));
  }
  return norm(conv2d(x, filter, {.padding = static_cast<int>(extents[2] / 2)}), phase);
}

Workload gomoku(Size size, int batch, nn::Phase phase) {
  const int channels = pick(size, 64, 100, 64), side = pick(size, 20, 19, 20), points = side * side;
  const auto loss = [=](const Symbols& p, const Symbols& d) {
    Variable x = relu(layer(p, "stem", d.at("x"), phase));
    for (int i = 0; i < trunk_layers; i += 2) {
      x = relu(x + layer(p, trunk(i + 1), relu(layer(p, trunk(i), x, phase)), phase));
    }
    // A literal extent would fix a free one.
    const Extents rows{size == Size::Free ? shape(x, 0) : Variable(batch), points};
    const Variable policy = log_softmax(reshape(relu(layer(p, "policy", x, phase)), rows));
    const Variable value = tanh(dot(reshape(relu(layer(p, "value", x, phase)), rows), p.at("reduce")));
    return -sum(d.at("move") * policy) / batch + mean(pow(d.at("won") - value, 2));
  };
  return {.params = gomoku_params(channels, points, phase),
          .data = {{"x", noise({batch, 5, side, side}, 2, 1, f32)},
                   {"move", one_hot(batch, points, 3)},
                   {"won", noise({batch}, 4, 1, f32)}},
          .loss = loss,
          .work = 1.0 * batch * points * channels * (9 * (5 + trunk_layers * channels) + 2),
          .batch_axes = {{"x", 0}, {"move", 0}, {"won", 0}}};
}

}  // namespace

Workload gomoku_infer(Size size) { return gomoku(size, pick(size, 1, 1, 10), nn::evaluation); }

Workload gomoku_train(Size size) {
  Workload workload = gomoku(size, pick(size, 64, 61, 640), nn::training);
  workload.rate = 0.01;
  workload.momentum = 0.9;
  // Rounding flips ReLUs: the float32 peers are off by 8e-5 and 5e-3.
  workload.tolerance = {.check = 1e-3, .moved = 2e-2};
  return workload;
}

}  // namespace kroton::bench
