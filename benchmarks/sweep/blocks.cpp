// Parts of networks that join, pad or repeat their arrays, and sorts of short lines, in the order of blocks.py.

#include <kroton/nn.h>

#include "sweep.h"

namespace {

using kr::slice;

constexpr Range small{-0.1, 0.1};

kr::Variable conv_relu(const kr::Variable& x, const kr::Variable& w, std::int64_t padding = 1) {
  return kr::relu(kr::conv2d(x, w, {.padding = padding}));
}

kr::Variable decoder(Maker& m, std::vector<kr::Variable>& weights) {
  const auto x = m.f32({2, 16, 2 * m.n(32), 2 * m.n(32)});
  weights = {m.f32({32, 16, 3, 3}, small), m.f32({64, 32, 3, 3}, small), m.f32({16, 96, 3, 3}, small)};
  const auto skip = conv_relu(x, weights[0]);
  const auto low = conv_relu(kr::max_pool2d(skip), weights[1]);
  const auto up = kr::repeat(kr::repeat(low, 2, {.axis = 2}), 2, {.axis = 3});
  return conv_relu(kr::concatenate({up, skip}, {.axis = 1}), weights[2]);
}

void add_networks(Table& t) {
  t.add("block.unet", [](Maker& m) {
    std::vector<kr::Variable> weights;
    return decoder(m, weights);
  });
  t.add("block.unet_grad", [](Maker& m) {
    std::vector<kr::Variable> weights;
    const auto y = decoder(m, weights);
    return with_grad(y, weights);
  });
  t.add("block.fire", [](Maker& m) {
    const auto x = m.f32({4, 16, m.n(54), m.n(54)});
    const auto a = m.f32({16, 16, 3, 3}, small), b = m.f32({64, 16, 1, 1}, small), c = m.f32({64, 16, 3, 3}, small);
    const auto squeezed = conv_relu(x, a);
    return kr::max_pool2d(kr::concatenate({conv_relu(squeezed, b, 0), conv_relu(squeezed, c)}, {.axis = 1}));
  });
  t.add("block.uneven_padding", [](Maker& m) {
    const auto x = m.f32({4, 8, m.n(64), m.n(64)}), a = m.f32({48, 8, 3, 3}, small), b = m.f32({48, 48, 3, 3}, small);
    return kr::conv2d(kr::pad(conv_relu(x, a), {{0, 0}, {0, 0}, {0, 1}, {0, 1}}), b, {.stride = 2});
  });
  t.add("block.grouped_queries", [](Maker& m) {
    const auto q = m.f32({1, 16, 4, 64}), k = m.f32({1, 4, m.n(2000), 64}), v = m.f32({1, 4, m.n(2000), 64});
    return kr::nn::attention(q, kr::repeat(k, 4, {.axis = 1}), kr::repeat(v, 4, {.axis = 1}));
  });
}

void add_short_sorts(Table& t) {
  t.add("block.sort_rows_of_3", [](Maker& m) { return kr::sort(m.ints({m.n(200'000), 3}, 1000, kr::DType::Int32)); });
  t.add("block.sort_rows_of_6_f64", [](Maker& m) { return kr::sort(m.f64({m.n(50'000), 6})); });
  t.add("block.sort_rows_of_16", [](Maker& m) { return kr::sort(m.f32({m.n(30'000), 16})); });
  t.add("block.argsort_rows_of_8", [](Maker& m) { return kr::argsort(m.f32({m.n(50'000), 8})); });
  t.add("block.median_of_7_frames", [](Maker& m) { return kr::sort(m.f32({7, m.n(100'000)}), {.axis = 0})[3]; });
  t.add("block.trimmed_mean_of_20",
        [](Maker& m) { return kr::mean(kr::sort(m.f32({20, m.n(30'000)}), {.axis = 0})[slice(2, -2)], {0}); });
}

}  // namespace

void add_blocks(Table& t) {
  add_networks(t);
  add_short_sorts(t);
}
