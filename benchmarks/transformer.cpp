// One pre-norm transformer block with causal attention: batch 8, 64 tokens, width 128, 4 heads.

#include <kroton/nn.h>

#include "noise.h"
#include "workloads.h"

namespace kroton::bench {
namespace {

constexpr DType f32 = DType::Float32;
constexpr int heads = 4;

Arrays block_params(int width, int hidden) {
  Arrays params;
  const auto add = [&](const char* name, const Shape& shape) {
    params.emplace_back(name, noise(shape, params.size() + 1, 0.1, f32));
  };
  for (const char* name : {"wq", "wk", "wv", "wo"}) add(name, {width, width});
  add("w1", {width, hidden});
  add("b1", {hidden});
  add("w2", {hidden, width});
  for (const char* name : {"b2", "beta1", "beta2"}) add(name, {width});
  for (const char* name : {"gamma1", "gamma2"}) params.emplace_back(name, near_one({width}, params.size() + 1));
  return params;
}

Variable layer_norm(const Variable& x, int width, const Variable& gamma, const Variable& beta) {
  nn::Initializer init;
  nn::LayerNorm norm(init, width);
  norm.weight = Shared(gamma);
  norm.bias = Shared(beta);
  return norm(x);
}

}  // namespace

Workload transformer(Size size) {
  const int batch = pick(size, 8, 7, 80), tokens = pick(size, 64, 61, 64), width = pick(size, 128, 100, 128);
  const int hidden = 4 * width;
  const auto loss = [=](const Symbols& p, const Symbols& d) {
    const Variable normed = layer_norm(d.at("x"), width, p.at("gamma1"), p.at("beta1"));
    const auto by_head = [&](const char* w) {
      return transpose(reshape(dot(normed, p.at(w)), {shape(normed, 0), tokens, heads, width / heads}), {0, 2, 1, 3});
    };
    const Variable attended = nn::attention(by_head("wq"), by_head("wk"), by_head("wv"), {.causal = true});
    const Variable x = d.at("x") + dot(reshape(transpose(attended, {0, 2, 1, 3}), shape(normed)), p.at("wo"));
    const Variable inner = nn::gelu(dot(layer_norm(x, width, p.at("gamma2"), p.at("beta2")), p.at("w1")) + p.at("b1"));
    return mean(pow(x + dot(inner, p.at("w2")) + p.at("b2") - d.at("y"), 2));
  };
  return {.params = block_params(width, hidden),
          .data = {{"x", noise({batch, tokens, width}, 13, 1, f32)}, {"y", noise({batch, tokens, width}, 14, 1, f32)}},
          .loss = loss,
          .rate = 0.5,
          .work = 1.0 * batch * tokens * width * (4 * width + 2 * hidden + 2 * tokens),
          .batch_axes = {{"x", 0}, {"y", 0}}};
}

}  // namespace kroton::bench
