// Five residual blocks of 64 filters on a 20 x 20 board, with a policy head and a value head.

#include <kroton/nn.h>

#include <cmath>

#include "noise.h"
#include "workloads.h"

namespace kroton::bench {
namespace {

constexpr DType f32 = DType::Float32;
constexpr int trunk_layers = 10;
constexpr int side = 20;
constexpr int points = side * side;

std::string trunk(int index) { return "trunk" + std::to_string(index); }

Tensor near_one(const Shape& shape, std::uint64_t seed) {
  Tensor values = noise(shape, seed, 0.1, f32);
  for (float& value : values.data<float>()) value += 1;
  return values;
}

Arrays gomoku_params(nn::Phase phase) {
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
  add_layer("stem", {64, 5, 3, 3});
  for (int i = 0; i < trunk_layers; ++i) add_layer(trunk(i), {64, 64, 3, 3});
  add_layer("policy", {1, 64, 1, 1});
  add_layer("value", {1, 64, 1, 1});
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

Workload gomoku(int batch, nn::Phase phase) {
  const auto loss = [=](const Symbols& p, const Symbols& d) {
    Variable x = relu(layer(p, "stem", d.at("x"), phase));
    for (int i = 0; i < trunk_layers; i += 2) {
      x = relu(x + layer(p, trunk(i + 1), relu(layer(p, trunk(i), x, phase)), phase));
    }
    const Variable policy = log_softmax(reshape(relu(layer(p, "policy", x, phase)), {batch, points}));
    const Variable value = tanh(dot(reshape(relu(layer(p, "value", x, phase)), {batch, points}), p.at("reduce")));
    return -sum(d.at("move") * policy) / batch + mean(pow(d.at("won") - value, 2));
  };
  return {.params = gomoku_params(phase),
          .data = {{"x", noise({batch, 5, side, side}, 2, 1, f32)},
                   {"move", one_hot(batch, points, 3)},
                   {"won", noise({batch}, 4, 1, f32)}},
          .loss = loss};
}

}  // namespace

Workload gomoku_infer() { return gomoku(1, nn::evaluation); }

Workload gomoku_train() {
  Workload workload = gomoku(64, nn::training);
  workload.rate = 0.01;
  workload.momentum = 0.9;
  // Rounding flips ReLUs: the float32 peers are off by 8e-5 and 5e-3.
  workload.tolerance = {.check = 1e-3, .moved = 2e-2};
  return workload;
}

}  // namespace kroton::bench
