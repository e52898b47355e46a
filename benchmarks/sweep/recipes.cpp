// Everyday recipes for images, tables and models, in the order of recipes.py.

#include <kroton/nn.h>

#include "sweep.h"

namespace nn = kroton::nn;

namespace {

using kr::ellipsis;
using kr::newaxis;
using kr::none;
using kr::slice;
using List = std::vector<kr::Variable>;

constexpr kr::DType float32 = kr::DType::Float32;
constexpr kr::DType float64 = kr::DType::Float64;
constexpr kr::DType int64 = kr::DType::Int64;

/// The nine images that a 3x3 window sees, row by row.
List neighbours(const kr::Variable& x) {
  const std::vector<kr::Slice> shifts{slice(none, -2), slice(1, -1), slice(2, none)};
  List all;
  for (const kr::Slice& rows : shifts)
    for (const kr::Slice& columns : shifts) all.push_back(x(rows, columns));
  return all;
}

kr::Variable unit_rows(const kr::Variable& x) { return x / kr::norm(x, {.axis = 1, .keepdims = true}); }

void add_images(Table& t) {
  t.add("image.grayscale_bytes", [](Maker& m) {
    const auto x = m.ints({m.n(720), m.n(1280), 3}, 256, kr::DType::UInt8);
    const auto channel = [&](int k) { return kr::cast(x(ellipsis, k), kr::DType::Int32); };
    return kr::cast(kr::floor_div(77 * channel(0) + 150 * channel(1) + 29 * channel(2), 256), kr::DType::UInt8);
  });
  t.add("image.sobel", [](Maker& m) {
    const List p = neighbours(m.f32({m.n(1000), m.n(1000)}));
    const auto across = p[2] + 2 * p[5] + p[8] - p[0] - 2 * p[3] - p[6];
    const auto down = p[6] + 2 * p[7] + p[8] - p[0] - 2 * p[1] - p[2];
    return kr::sqrt(across * across + down * down);
  });
  t.add("image.bilinear_sample", [](Maker& m) {
    const auto side = m.n(300);
    const Range inside{0, static_cast<double>(side) - 1.01};
    const auto image = m.f32({side, side, 3}), y = m.f32({m.n(100'000)}, inside), x = m.f32({m.n(100'000)}, inside);
    const auto i = kr::cast(y, int64), j = kr::cast(x, int64);
    const auto u = (y - kr::floor(y))(slice(), newaxis), v = (x - kr::floor(x))(slice(), newaxis);
    return (1 - u) * ((1 - v) * image(i, j) + v * image(i, j + 1)) +
           u * ((1 - v) * image(i + 1, j) + v * image(i + 1, j + 1));
  });
  t.add("image.patches", [](Maker& m) {
    const auto count = m.n(14);
    const auto x = m.f32({8, 3, 16 * count, 16 * count}), w = m.f32({768, m.n(96)});
    const auto patches = kr::transpose(kr::reshape(x, {8, 3, count, 16, count, 16}), {0, 2, 4, 3, 5, 1});
    return kr::matmul(kr::reshape(patches, {8, count * count, 768}), w);
  });
  t.add("image.pixel_shuffle", [](Maker& m) {
    const auto side = m.n(96);
    const auto blocks = kr::reshape(m.f32({2, 64, side, side}), {2, 16, 2, 2, side, side});
    return kr::reshape(kr::transpose(blocks, {0, 1, 4, 2, 5, 3}), {2, 16, 2 * side, 2 * side});
  });
  t.add("image.group_norm_grad", [](Maker& m) {
    const auto side = m.n(40);
    const auto x = m.f32({8, 64, side, side}), scale = m.f32({64}), shift = m.f32({64});
    const auto groups = kr::standardize(kr::reshape(x, {8, 16, -1}), {.axis = 2, .epsilon = 1e-5});
    const auto y = kr::reshape(groups, {8, 64, side, side}) * scale(slice(), newaxis, newaxis);
    return with_grad(y + shift(slice(), newaxis, newaxis), {x, scale, shift});
  });
  t.add("image.box_overlaps", [](Maker& m) {
    const auto low = m.f32({m.n(900), 2}), size = m.f32({m.n(900), 2}, {0.1, 1});
    const auto high = low + size, area = kr::prod(size, {.axis = 1});
    const auto sides = kr::minimum(high(slice(), newaxis), high) - kr::maximum(low(slice(), newaxis), low);
    const auto common = kr::prod(kr::relu(sides), {.axis = 2});
    return common / (area(slice(), newaxis) + area - common);
  });
  t.add("image.integral", [](Maker& m) {
    return kr::cumsum(kr::cumsum(m.f32({3, m.n(600), m.n(600)}, {0, 1}), {.axis = 1}), {.axis = 2});
  });
  t.add("image.squeeze_excite", [](Maker& m) {
    const auto x = m.f32({8, m.n(128), m.n(28), m.n(28)}), down = m.f32({m.n(128), 16}), up = m.f32({16, m.n(128)});
    const auto gate = kr::sigmoid(kr::matmul(kr::relu(kr::matmul(kr::mean(x, {.axis = {2, 3}}), down)), up));
    return x * gate(ellipsis, newaxis, newaxis);
  });
  t.add("image.median_filter", [](Maker& m) {
    return kr::sort(kr::stack(neighbours(m.f32({m.n(300), m.n(300)})), {.axis = 2}))(ellipsis, 4);
  });
}

void add_tables(Table& t) {
  t.add("table.column_medians_f64", [](Maker& m) {
    const auto half = m.n(5000);
    return kr::sort(m.f64({2 * half + 1, m.n(20)}), {.axis = 0})[half];
  });
  t.add("table.group_means_f64", [](Maker& m) {
    const auto rows = m.n(100'000), groups = m.n(500);
    const auto x = m.f64({rows, 8}), keys = m.ints({rows}, groups);
    const auto counts = kr::inc_subtensor(kr::zeros({groups}, float64)[keys], 1);
    return kr::inc_subtensor(kr::zeros({groups, 8}, float64)[keys], x) / counts(slice(), newaxis);
  });
  t.add("table.ranks_f64", [](Maker& m) { return kr::argsort(kr::argsort(m.f64({m.n(50), m.n(2000)}))); });
  t.add("table.correlation_f64", [](Maker& m) {
    const auto z = kr::standardize(m.f64({m.n(5000), m.n(120)}), {.axis = 0});
    return kr::matmul(kr::transpose(z), z) / m.n(5000);
  });
  t.add("table.fill_missing", [](Maker& m) {
    const auto x = kr::log(m.f32({m.n(30'000), m.n(40)}, {-0.1, 1}));
    const auto is_missing = kr::isnan(x);
    const auto total = kr::sum(kr::where(is_missing, 0, x), {.axis = 0});
    return kr::where(is_missing, total / kr::sum(kr::cast(!is_missing, float32), {.axis = 0}), x);
  });
  t.add("table.filter_rows_f64", [](Maker& m) {
    const auto x = m.f64({m.n(100'000), 6});
    return x[x(slice(), 0) > 0 && x(slice(), 3) < 0.5];
  });
  t.add("table.buckets", [](Maker& m) {
    const auto x = m.f32({m.n(200'000)}), edges = kr::sort(m.f32({20}));
    return kr::sum(x(slice(), newaxis) > edges, {.axis = 1});
  });
  t.add("table.rolling_mean_f64", [](Maker& m) {
    const auto totals = kr::cumsum(m.f64({m.n(20'000), m.n(25)}), {.axis = 0});
    return (totals(slice(30, none)) - totals(slice(none, -30))) / 30;
  });
  t.add("table.confusion", [](Maker& m) {
    const auto scores = m.f32({m.n(100'000), 10}), labels = m.ints({m.n(100'000)}, 10);
    return kr::inc_subtensor(kr::zeros({10, 10}, int64)(labels, kr::argmax(scores, {.axis = 1})), 1);
  });
  t.add("table.most_similar", [](Maker& m) {
    const auto queries = m.f32({m.n(20), m.n(96)}), items = m.f32({m.n(20'000), m.n(96)});
    return kr::top_k(kr::matmul(unit_rows(queries), kr::transpose(unit_rows(items))), 5).values;
  });
}

void add_models(Table& t) {
  t.add("model.rms_norm_grad", [](Maker& m) {
    const auto x = m.f32({m.n(1000), m.n(1024)}), w = m.f32({m.n(1024)});
    return with_grad(x / kr::sqrt(kr::mean(x * x, {.axis = 1, .keepdims = true}) + 1e-6) * w, {x, w});
  });
  t.add("model.rotary", [](Maker& m) {
    const auto tokens = m.n(512);
    const auto x = m.f32({4, 8, tokens, 64}), angles = m.f32({tokens, 32}, {0, 6});
    const auto even = x(ellipsis, slice(0, none, 2)), odd = x(ellipsis, slice(1, none, 2));
    const auto cos = kr::cos(angles), sin = kr::sin(angles);
    return kr::reshape(kr::stack({even * cos - odd * sin, even * sin + odd * cos}, {.axis = 4}), {4, 8, tokens, 64});
  });
  t.add("model.gated_layer_one_token", [](Maker& m) {
    const auto width = m.n(512), hidden = m.n(1408);
    const auto x = m.f32({1, width}), gate = m.f32({hidden, width}), up = m.f32({hidden, width});
    const auto down = m.f32({width, hidden}), g = kr::matmul(x, kr::transpose(gate));
    return kr::matmul(g * kr::sigmoid(g) * kr::matmul(x, kr::transpose(up)), kr::transpose(down));
  });
  t.add("model.embedding_bag", [](Maker& m) {
    const auto table = m.f32({m.n(30'000), m.n(64)}), ids = m.ints({m.n(1000), m.n(30)}, m.n(30'000));
    return kr::mean(table[ids], {.axis = 1});
  });
  t.add("model.contrastive_grad", [](Maker& m) {
    const auto a = m.f32({m.n(512), m.n(128)}), b = m.f32({m.n(512), m.n(128)});
    const auto logits = 10 * kr::matmul(unit_rows(a), kr::transpose(unit_rows(b))), labels = kr::arange(m.n(512));
    return with_grad(nn::cross_entropy(logits, labels) + nn::cross_entropy(kr::transpose(logits), labels), {a, b});
  });
  t.add("model.factorization_machine_grad", [](Maker& m) {
    const auto factors = m.f32({m.n(10'000), 16}), ids = m.ints({m.n(2000), 20}, m.n(10'000));
    const auto v = factors[ids];
    const auto pairs = kr::square(kr::sum(v, {.axis = 1})) - kr::sum(v * v, {.axis = 1});
    return with_grad(kr::mean(kr::softplus(kr::sum(pairs, {.axis = 1}) / 20)), factors);
  });
  t.add("model.nucleus", [](Maker& m) {
    const auto sorted = -kr::sort(-kr::softmax(m.f32({4, m.n(32'000)}, {-8, 8})));
    return sorted * kr::relu(0.9 - kr::cumsum(sorted, {.axis = 1}));
  });
  t.add("model.quantize_rows", [](Maker& m) {
    const auto x = m.f32({m.n(1500), m.n(1000)});
    return kr::cast(kr::rint(x * (127 / kr::max(kr::abs(x), {.axis = 1, .keepdims = true}))), kr::DType::Int8);
  });
  t.add("model.viterbi_f64", [](Maker& m) {
    const auto moves = m.f64({m.n(40), m.n(40)}), seen = m.f64({m.n(1000), m.n(40)});
    const auto run = kr::scan({.sequences = {seen}, .states = {kr::zeros({m.n(40)})}}, [&](const kr::ScanStep& at) {
      const auto paths = at.states[0](slice(), newaxis) + moves;
      return kr::StepResults{.next = kr::max(paths, {.axis = 0}) + at.slices[0],
                             .collect = kr::argmax(paths, {.axis = 0})};
    });
    return List{run.last[0], run.collected[0]};
  });
  t.add("model.mixture_density_grad", [](Maker& m) {
    const auto head = m.f32({m.n(20'000), 15}), y = m.f32({m.n(20'000), 1});
    const auto means = head(slice(), slice(5, 10)), log_scales = head(slice(), slice(10, 15));
    const auto log_weights = kr::log_softmax(head(slice(), slice(0, 5)));
    const auto terms = log_weights - kr::square((y - means) * kr::exp(-log_scales)) / 2 - log_scales;
    return with_grad(-kr::mean(kr::logsumexp(terms, {.axis = 1})), head);
  });
}

}  // namespace

void add_recipes(Table& t) {
  add_images(t);
  add_tables(t);
  add_models(t);
}
