// The programs of the sweep, in the order of programs.py.

#include <kroton/nn.h>

#include <cmath>
#include <tuple>

#include "sweep.h"

namespace nn = kroton::nn;

namespace {

using kr::newaxis;
using kr::none;
using kr::slice;
using List = std::vector<kr::Variable>;

constexpr kr::DType float32 = kr::DType::Float32;
constexpr kr::DType float64 = kr::DType::Float64;
constexpr Range positive{0.1, 2};
constexpr Range small{-0.1, 0.1};

void add_maps(Table& t) {
  t.add("map.bias_relu", [](Maker& m) {
    const auto x = m.f32({m.n(2000), m.n(500)}), b = m.f32({m.n(500)});
    return kr::relu(x + b);
  });
  t.add("map.outer_rbf_f64", [](Maker& m) {
    const auto a = m.f64({m.n(700), 1}), b = m.f64({m.n(700)});
    return kr::exp(-kr::square(a - b));
  });
  t.add("map.rows_of_3", [](Maker& m) {
    const auto x = m.f32({m.n(300'000), 3}), s = m.f32({3}), b = m.f32({m.n(300'000), 1});
    return x * s + b;
  });
  t.add("map.gelu_grad", [](Maker& m) {
    const auto x = m.f32({m.n(1'000'000)}, {-4, 4});
    return with_grad(nn::gelu(x), x);
  });
  t.add("map.haversine_f64", [](Maker& m) {
    const auto a = m.f64({m.n(200'000)}), b = m.f64({m.n(200'000)}), c = m.f64({m.n(200'000)});
    return kr::asin(kr::sqrt(kr::square(kr::sin((a - b) / 2)) + kr::cos(a) * kr::cos(b) * kr::square(kr::sin(c / 2))));
  });
  t.add("map.lgamma_grad_f64", [](Maker& m) {
    const auto a = m.f64({m.n(50'000)}, {0.1, 20}), b = m.f64({m.n(50'000)}, {0.1, 20});
    return with_grad(kr::sum(kr::lgamma(a + b) - kr::lgamma(a) - kr::lgamma(b)), {a, b});
  });
  t.add("map.pow", [](Maker& m) {
    const auto x = m.f32({m.n(500'000)}, positive), y = m.f32({m.n(500'000)});
    return kr::pow(x, y);
  });
  t.add("map.erfinv", [](Maker& m) { return kr::erfinv(m.f32({m.n(500'000)}, {-0.999, 0.999})); });
  t.add("map.erf_f64", [](Maker& m) { return kr::erf(m.f64({m.n(300'000)}, {-4, 4})); });
  t.add("map.image_bytes", [](Maker& m) {
    const auto x = m.ints({8, m.n(224), m.n(224), 3}, 256, kr::DType::UInt8), mean = m.f32({3, 1, 1});
    return kr::cast(kr::transpose(x, {0, 3, 1, 2}), float32) / 255 - mean;
  });
  t.add("map.int_divide", [](Maker& m) {
    const auto a = m.ints({m.n(500'000)}, 1'000'000), b = m.ints({m.n(500'000)}, 1000);
    return a % 1009 + kr::floor_div(a, b + 1);
  });
}

void add_reductions(Table& t) {
  t.add("reduce.sum_all", [](Maker& m) { return kr::sum(m.f32({m.n(3'000'000)}, positive)); });
  t.add("reduce.sum_rows", [](Maker& m) { return kr::sum(m.f32({m.n(1500), m.n(1500)}), {.axis = 1}); });
  t.add("reduce.sum_columns", [](Maker& m) { return kr::sum(m.f32({m.n(1500), m.n(1500)}), {.axis = 0}); });
  t.add("reduce.sum_middle_f64", [](Maker& m) { return kr::sum(m.f64({m.n(100), m.n(200), m.n(50)}), {.axis = 1}); });
  t.add("reduce.norm_rows_of_3", [](Maker& m) { return kr::norm(m.f32({m.n(400'000), 3}), {.axis = 1}); });
  t.add("reduce.max_3_columns", [](Maker& m) { return kr::max(m.f32({m.n(400'000), 3}), {.axis = 0}); });
  t.add("reduce.max_rows_grad", [](Maker& m) {
    const auto x = m.f32({m.n(1000), m.n(1000)});
    return with_grad(kr::max(x, {.axis = 1}), x);
  });
  t.add("reduce.argmax_all", [](Maker& m) { return kr::argmax(m.f32({m.n(2'000'000)})); });
  t.add("reduce.argmax_rows", [](Maker& m) { return kr::argmax(m.f32({m.n(2000), m.n(1000)}), {.axis = 1}); });
  t.add("reduce.argmax_columns_f64", [](Maker& m) { return kr::argmax(m.f64({m.n(1000), m.n(1000)}), {.axis = 0}); });
  t.add("reduce.var_columns_f64", [](Maker& m) { return kr::var(m.f64({m.n(10'000), m.n(100)}), {.axis = 0}); });
  t.add("reduce.any_rows", [](Maker& m) { return kr::any(m.f32({m.n(2000), m.n(1000)}) > 0.999, {.axis = 1}); });
  t.add("reduce.logsumexp_f64", [](Maker& m) { return kr::logsumexp(m.f64({m.n(1000), m.n(500)}), {.axis = 1}); });
  t.add("reduce.softmax", [](Maker& m) { return kr::softmax(m.f32({m.n(1000), m.n(1000)})); });
  t.add("reduce.softmax_rows_of_10", [](Maker& m) { return kr::softmax(m.f32({m.n(50'000), 10})); });
  t.add("reduce.softmax_channels",
        [](Maker& m) { return kr::softmax(m.f32({4, m.n(21), m.n(100), m.n(100)}), {.axis = 1}); });
  t.add("reduce.cross_entropy_grad", [](Maker& m) {
    const auto x = m.f32({m.n(100), m.n(30'000)}), labels = m.ints({m.n(100)}, m.n(30'000));
    return with_grad(nn::cross_entropy(x, labels), x);
  });
  t.add("reduce.layer_norm_grad", [](Maker& m) {
    nn::Initializer init;
    nn::LayerNorm norm(init, m.n(768));
    const auto x = m.f32({m.n(1500), m.n(768)});
    norm.weight = m.parameter({m.n(768)});
    norm.bias = m.parameter({m.n(768)});
    return with_grad(norm(x), {x, norm.weight, norm.bias});
  });
}

void add_orders(Table& t) {
  t.add("order.cumsum_long_f64", [](Maker& m) { return kr::cumsum(m.f64({m.n(1'000'000)})); });
  t.add("order.cumsum_rows", [](Maker& m) { return kr::cumsum(m.f32({m.n(1000), m.n(1000)}), {.axis = 1}); });
  t.add("order.cumsum_columns", [](Maker& m) { return kr::cumsum(m.f32({m.n(1000), m.n(1000)}), {.axis = 0}); });
  t.add("order.sort_long", [](Maker& m) { return kr::sort(m.f32({m.n(200'000)})); });
  t.add("order.sort_rows_f64", [](Maker& m) { return kr::sort(m.f64({m.n(2000), m.n(100)})); });
  t.add("order.argsort_long_f64", [](Maker& m) { return kr::argsort(m.f64({m.n(200'000)})); });
  t.add("order.top_10", [](Maker& m) { return kr::argsort(-m.f32({m.n(32), m.n(5000)}))(slice(), slice(0, 10)); });
}

void add_moves(Table& t) {
  t.add("move.transpose", [](Maker& m) { return kr::transpose(m.f32({m.n(1024), m.n(1024)})); });
  t.add("move.symmetrize_f64", [](Maker& m) {
    const auto x = m.f64({m.n(1000), m.n(1000)});
    return x + kr::transpose(x);
  });
  t.add("move.channels_last",
        [](Maker& m) { return kr::transpose(m.f32({8, m.n(64), m.n(56), m.n(56)}), {0, 2, 3, 1}); });
  t.add("move.split_heads", [](Maker& m) { return kr::transpose(m.f32({8, m.n(256), 12, m.n(64)}), {0, 2, 1, 3}); });
  t.add("move.concatenate", [](Maker& m) {
    const auto a = m.f32({m.n(4000), m.n(200)}), b = m.f32({m.n(4000), m.n(50)}), c = m.f32({m.n(4000), 3});
    return kr::concatenate({a, b, c}, {.axis = 1});
  });
  t.add("move.stack_last_f64", [](Maker& m) {
    const auto a = m.f64({m.n(200'000)}), b = m.f64({m.n(200'000)}), c = m.f64({m.n(200'000)});
    return kr::stack({a, b, c}, {.axis = 1});
  });
  t.add("move.pad", [](Maker& m) { return kr::pad(m.f32({m.n(1000), m.n(30), m.n(30)}), {{0, 0}, {2, 2}, {2, 2}}); });
  t.add("move.tile", [](Maker& m) { return kr::tile(m.f32({m.n(200), m.n(50)}), {10, 10}); });
  t.add("move.upsample_grad", [](Maker& m) {
    const auto x = m.f32({4, m.n(64), m.n(32), m.n(32)}), skip = m.f32({4, m.n(64), 2 * m.n(32), 2 * m.n(32)});
    return with_grad(kr::relu(kr::repeat(kr::repeat(x, 2, {.axis = 2}), 2, {.axis = 3}) + skip), x);
  });
  t.add("move.strided_slices", [](Maker& m) {
    const auto x = m.f32({2 * m.n(750), 2 * m.n(750)});
    return x(slice(0, none, 2), slice(0, none, 2)) - x(slice(1, none, 2), slice(none, none, -2));
  });
}

void add_indexing(Table& t) {
  t.add("index.gather_rows", [](Maker& m) {
    const auto table = m.f32({m.n(20'000), m.n(128)}), ids = m.ints({m.n(8000)}, m.n(20'000));
    return table[ids];
  });
  t.add("index.gather_elements_f64", [](Maker& m) {
    const auto x = m.f64({m.n(100'000)}), ids = m.ints({m.n(500'000)}, m.n(100'000));
    return x[ids];
  });
  t.add("index.take_along_rows", [](Maker& m) {
    const auto x = m.f32({m.n(1000), m.n(1000)}), ids = m.ints({m.n(1000), m.n(300)}, m.n(1000));
    return kr::take_along_axis(x, ids, 1);
  });
  t.add("index.embedding_grad", [](Maker& m) {
    const auto table = m.f32({m.n(20'000), m.n(128)}), ids = m.ints({m.n(8000)}, m.n(20'000));
    return with_grad(table[ids], table);
  });
  t.add("index.histogram_f64", [](Maker& m) {
    const auto ids = m.ints({m.n(1'000'000)}, 1000), weights = m.f64({m.n(1'000'000)});
    return kr::inc_subtensor(kr::zeros({1000}, float64)[ids], weights);
  });
  t.add("index.graph_messages", [](Maker& m) {
    const auto nodes = m.n(10'000), edges = m.n(50'000);
    const auto x = m.f32({nodes, m.n(64)}), from = m.ints({edges}, nodes), to = m.ints({edges}, nodes);
    return kr::inc_subtensor(kr::zeros_like(x)[to], x[from]);
  });
  t.add("index.mask_select", [](Maker& m) {
    const auto x = m.f32({m.n(1'000'000)});
    return x[x > 0];
  });
  t.add("index.mask_assign", [](Maker& m) {
    const auto x = m.f32({m.n(1000), m.n(1000)});
    return kr::set_subtensor(x[x < 0], 0);
  });
  t.add("index.nonzero", [](Maker& m) { return kr::nonzero(m.f32({m.n(1000), m.n(1000)}) > 0.9); });
}

void add_products(Table& t) {
  const auto product = [&](const std::string& name, kr::DType dtype, const std::vector<std::int64_t>& left,
                           const std::vector<std::int64_t>& right) {
    t.add(name, [=](Maker& m) {
      const auto make = [&](std::vector<std::int64_t> extents) {
        for (auto& extent : extents) extent = extent > 4 ? m.n(extent) : extent;
        return dtype == float32 ? m.f32(extents) : dtype == float64 ? m.f64(extents) : m.ints(extents, 100, dtype);
      };
      const auto a = make(left), b = make(right);
      return kr::matmul(a, b);
    });
  };
  product("product.matrix_vector", float32, {2000, 2000}, {2000});
  product("product.vector_matrix_f64", float64, {1500}, {1500, 1500});
  product("product.square_f64", float64, {600, 600}, {600, 600});
  product("product.few_rows", float32, {8, 2000}, {2000, 2000});
  product("product.deep", float32, {50, 30'000}, {30'000, 50});
  product("product.batched_3_f64", float64, {30'000, 3, 3}, {30'000, 3, 3});
  product("product.batched_16", float32, {2000, 16, 16}, {2000, 16, 16});
  product("product.batched_200", float32, {16, 200, 200}, {16, 200, 200});
  product("product.int32", kr::DType::Int32, {300, 300}, {300, 300});
  t.add("product.int8", [](Maker& m) {
    const auto a = m.ints({m.n(256), m.n(512)}, 100, kr::DType::Int8);
    const auto b = m.ints({m.n(512), m.n(512)}, 100, kr::DType::Int8);
    return kr::matmul(kr::cast(a, kr::DType::Int32), kr::cast(b, kr::DType::Int32));
  });
  t.add("product.gram_f64", [](Maker& m) {
    const auto x = m.f64({m.n(5000), m.n(300)});
    return kr::matmul(kr::transpose(x), x);
  });
  t.add("product.einsum_bilinear", [](Maker& m) {
    const auto x = m.f32({m.n(500), m.n(64)}), w = m.f32({m.n(32), m.n(64), m.n(64)}), y = m.f32({m.n(500), m.n(64)});
    return kr::einsum("bi,oij,bj->bo", {x, w, y});
  });
  t.add("product.einsum_chain_f64", [](Maker& m) {
    const auto a = m.f64({m.n(500), m.n(500)}), b = m.f64({m.n(500), m.n(500)}), v = m.f64({m.n(500)});
    return kr::einsum("ij,jk,k->i", {a, b, v});
  });
  t.add("product.distances", [](Maker& m) {
    const auto a = m.f32({m.n(1000), 1, m.n(100)}), b = m.f32({m.n(1000), m.n(100)});
    return kr::sqrt(kr::sum(kr::square(a - b), {.axis = 2}));
  });
  t.add("product.nearest_centre_f64", [](Maker& m) {
    const auto x = m.f64({m.n(20'000), m.n(16)}), c = m.f64({m.n(50), m.n(16)});
    return kr::argmin(kr::sum(c * c, {.axis = 1}) - 2 * kr::matmul(x, kr::transpose(c)), {.axis = 1});
  });
}

struct Layer {
  std::int64_t batch, inputs, outputs, side, kernel;
  kr::Conv2dOptions options{};
  kr::DType dtype = float32;
};

void add_convolutions(Table& t) {
  // A name with "_grad" asks for both gradients. Channels follow the scale a group at a time.
  const auto conv = [&](const std::string& name, const Layer& layer) {
    t.add(name, [=](Maker& m) -> Graph {
      kr::Conv2dOptions options = layer.options;
      const auto each = [&](std::int64_t all) {
        const std::int64_t count = all / layer.options.groups;
        return count > 4 && layer.options.groups == 1 ? m.n(count) : count;
      };
      if (options.groups > 1) options.groups = static_cast<int>(m.n(options.groups));
      const auto make = [&](const kr::Shape& shape) { return layer.dtype == float32 ? m.f32(shape) : m.f64(shape); };
      const auto x = make({layer.batch, each(layer.inputs) * options.groups, m.n(layer.side), m.n(layer.side)});
      const auto w = make({each(layer.outputs) * options.groups, each(layer.inputs), layer.kernel, layer.kernel});
      const auto y = kr::conv2d(x, w, options);
      return name.find("_grad") == std::string::npos ? y : with_grad(y, {x, w});
    });
  };
  conv("conv.1x1", {8, 256, 64, 28, 1});
  conv("conv.3x3_one_image", {1, 256, 256, 14, 3, {.padding = 1}});
  conv("conv.3x3_f64", {4, 32, 32, 32, 3, {.padding = 1}, float64});
  conv("conv.3x3_stride_2_grad", {8, 64, 128, 28, 3, {.stride = 2, .padding = 1}});
  conv("conv.5x5_grad", {16, 32, 64, 14, 5, {.padding = 2}});
  conv("conv.7x7_stride_2", {4, 3, 64, 224, 7, {.stride = 2, .padding = 3}});
  conv("conv.first_layer_grad", {64, 1, 32, 28, 3, {.padding = 1}});
  conv("conv.depthwise", {4, 96, 96, 56, 3, {.padding = 1, .groups = 96}});
  conv("conv.depthwise_grad", {4, 96, 96, 28, 3, {.padding = 1, .groups = 96}});
  conv("conv.grouped", {4, 128, 128, 28, 3, {.padding = 1, .groups = 32}});
  conv("conv.dilated", {2, 64, 64, 48, 3, {.padding = 2, .dilation = 2}});
  conv("conv.blur", {1, 1, 1, 700, 5, {.padding = 2}});
  t.add("conv.transposed", [](Maker& m) {
    const auto x = m.f32({8, m.n(128), m.n(16), m.n(16)}), w = m.f32({m.n(128), m.n(64), 4, 4});
    return kr::conv_transpose2d(x, w, {.stride = 2, .padding = 1});
  });
  t.add("conv.1d_grad", [](Maker& m) {
    const auto x = m.f32({8, m.n(64), m.n(1000)}), w = m.f32({m.n(64), m.n(64), 5});
    return with_grad(kr::conv1d(x, w, {.padding = 2}), {x, w});
  });
  t.add("conv.max_pool_grad", [](Maker& m) {
    const auto x = m.f32({16, m.n(64), m.n(32), m.n(32)});
    return with_grad(kr::max_pool2d(x), x);
  });
  t.add("conv.max_pool_3x3", [](Maker& m) {
    const auto x = m.f32({2, m.n(64), m.n(112), m.n(112)});
    const auto padded = kr::pad(x, {{0, 0}, {0, 0}, {1, 1}, {1, 1}}, {.value = -INFINITY});
    return kr::max_pool2d(padded, {.window = 3, .stride = 2});
  });
  t.add("conv.avg_pool", [](Maker& m) { return kr::avg_pool2d(m.f32({8, m.n(64), m.n(56), m.n(56)})); });
  t.add("conv.batch_norm_grad", [](Maker& m) {
    nn::Initializer init;
    nn::BatchNorm norm(init, m.n(64));
    const auto x = m.f32({16, m.n(64), m.n(32), m.n(32)});
    norm.weight = m.parameter({m.n(64)}, positive);
    norm.bias = m.parameter({m.n(64)});
    return with_grad(kr::relu(norm(x, nn::training)), {x, norm.weight, norm.bias});
  });
}

void add_attention(Table& t) {
  const auto attend = [&](const std::string& name, std::int64_t heads, std::int64_t queries, std::int64_t keys,
                          bool causal) {
    t.add(name, [=](Maker& m) -> Graph {
      const auto q = m.f32({1, heads, queries > 1 ? m.n(queries) : 1, 64});
      const auto k = m.f32({1, heads, m.n(keys), 64}), v = m.f32({1, heads, m.n(keys), 64});
      const auto y = nn::attention(q, k, v, {.causal = causal});
      return name.ends_with("_grad") ? with_grad(y, {q, k, v}) : y;
    });
  };
  attend("attention.long", 4, 2048, 2048, false);
  attend("attention.causal", 2, 4096, 4096, true);
  attend("attention.causal_grad", 4, 1024, 1024, true);
  attend("attention.one_query", 12, 1, 2000, false);
}

void add_linalg(Table& t) {
  // Each op at each size. A size has a name, a batch (0 for none) and a side.
  for (const auto& [size, batch, side] :
       {std::tuple{"4", 5000, 4}, {"32", 100, 32}, {"256", 0, 256}, {"1000", 0, 1000}}) {
    const auto shape = [batch = batch, side = side](const Maker& m, std::int64_t columns = 0) {
      const std::int64_t n = side > 4 ? m.n(side) : side, last = columns > 0 ? columns : n;
      return batch > 0 ? kr::Shape{m.n(batch), n, last} : kr::Shape{n, last};
    };
    const std::string end = std::string("_") + size;
    t.add("linalg.solve_grad" + end, [=](Maker& m) {
      const auto a = m.regular(shape(m)), b = m.f64(shape(m, 1));
      return with_grad(kr::solve(a, b), {a, b});
    });
    t.add("linalg.cholesky" + end, [=](Maker& m) { return kr::cholesky(m.definite(shape(m))); });
    t.add("linalg.inv" + end, [=](Maker& m) { return kr::inv(m.regular(shape(m))); });
    t.add("linalg.det_grad" + end, [=](Maker& m) {
      const auto a = m.regular(shape(m));
      return with_grad(kr::sum(kr::det(a)), a);
    });
    t.add("linalg.eigh" + end, [=](Maker& m) {
      const auto [values, vectors] = kr::eigh(m.definite(shape(m)));
      return List{values, kr::abs(vectors)};
    });
  }
  t.add("linalg.triangular_f32", [](Maker& m) {
    const auto a = m.regular({m.n(500), m.n(500)}, float32), b = m.f32({m.n(500), m.n(500)});
    return kr::solve_triangular(a, b, {.lower = true});
  });
  t.add("linalg.eigenvalues_grad", [](Maker& m) {
    const auto a = m.regular({m.n(200), m.n(200)});
    return with_grad(kr::sum(kr::exp(kr::eigh(a + kr::transpose(a)).values)), a);
  });
  t.add("linalg.gaussian_process_grad", [](Maker& m) {
    const auto x = m.f64({m.n(500), 1}), y = m.f64({m.n(500), 1}), p = m.f64({2}, positive);
    const auto l = kr::cholesky(kr::exp(-p[0] * kr::square(x - kr::transpose(x))) + p[1] * kr::eye(m.n(500)));
    const auto z = kr::solve_triangular(l, y, {.lower = true});
    return with_grad(kr::sum(z * z) / 2 + kr::sum(kr::log(kr::diagonal(l))), p);
  });
}

void add_draws(Table& t) {
  t.add("random.uniform", [](Maker& m) { return kr::RandomStreams(1).uniform({m.n(1'000'000)}, float32); });
  t.add("random.normal_f64", [](Maker& m) { return kr::RandomStreams(1).normal({m.n(500'000)}, float64); });
  t.add("random.dropout", [](Maker& m) {
    nn::Initializer init;
    return nn::Dropout(init, 0.1)(m.f32({m.n(1000), m.n(1000)}), nn::training);
  });
  t.add("random.categorical",
        [](Maker& m) { return kr::RandomStreams(1).categorical(m.f32({m.n(4000), m.n(200)}, positive)); });
  t.add("random.permutation", [](Maker& m) { return kr::RandomStreams(1).permutation(m.n(200'000)); });
}

void add_training(Table& t) {
  t.add("train.adam_many_tensors", [](Maker& m) {
    std::vector<kr::Shared> parameters;
    List gradients;
    for (int i = 0; i < 200; ++i) parameters.push_back(m.parameter({m.n(20 + i % 7), m.n(50)}));
    for (int i = 0; i < 200; ++i) gradients.push_back(m.f32({m.n(20 + i % 7), m.n(50)}));
    return Graph(kr::sum(parameters[0]), nn::Adam(parameters, {.rate = 0.01}).updates(gradients));
  });
  t.add("train.adam_embedding", [](Maker& m) {
    const kr::Shared table = m.parameter({m.n(50'000), m.n(64)});
    const auto a = m.ints({m.n(2000)}, m.n(50'000)), b = m.ints({m.n(2000)}, m.n(50'000));
    const auto loss = kr::mean(kr::square(kr::sum(table[a] * table[b], {.axis = 1}) - 1));
    return Graph(loss, nn::Adam({table}, {.rate = 0.01}).minimize(loss));
  });
  t.add("train.adam_wide_layers", [](Maker& m) {
    const auto width = m.n(1000);
    const kr::Shared a = m.parameter({width, width}, small), b = m.parameter({width, width}, small);
    const auto x = m.f32({m.n(32), width});
    const auto loss = kr::mean(kr::square(kr::matmul(kr::tanh(kr::matmul(x, a)), b) - x));
    return Graph(loss, nn::Adam({a, b}, {.rate = 0.01}).minimize(loss));
  });
}

void add_derivatives(Table& t) {
  t.add("derive.jacobian_network", [](Maker& m) {
    const auto x = m.f32({m.n(300)}), a = m.f32({m.n(500), m.n(300)}, small), b = m.f32({m.n(200), m.n(500)});
    return kr::jacobian(kr::matmul(b, kr::tanh(kr::matmul(a, x))), x);
  });
  t.add("derive.jacobian_peaks_f64", [](Maker& m) {
    const auto p = m.f64({3, m.n(10)}), x = m.f64({m.n(5000), 1});
    return kr::jacobian(kr::sum(p[0] * kr::exp(-kr::square((x - p[1]) * p[2])), {.axis = 1}), p);
  });
  t.add("derive.hessian_logistic_f64", [](Maker& m) {
    const auto w = m.f64({m.n(100)}, small), x = m.f64({m.n(3000), m.n(100)});
    return kr::hessian(kr::sum(kr::softplus(kr::matmul(x, w))), w);
  });
  t.add("derive.hessian_chain_f64", [](Maker& m) {
    const auto x = m.f64({m.n(400)});
    const auto head = x[slice(0, -1)], tail = x[slice(1, none)];
    return kr::hessian(kr::sum(100 * kr::square(tail - head * head) + kr::square(1 - head)), x);
  });
  t.add("derive.hessian_vector", [](Maker& m) {
    const auto n = m.n(300);
    const auto a = m.f32({n, n}, small), v = m.f32({n, n}), b = m.f32({n, n}, small), x = m.f32({m.n(200), n});
    return kr::hessian_vector_product(kr::sum(kr::square(kr::matmul(kr::tanh(kr::matmul(x, a)), b))), a, v);
  });
  t.add("derive.per_sample", [](Maker& m) {
    const auto a = m.f32({m.n(100), m.n(100)}, small), b = m.f32({m.n(100), 10}), batch = m.f32({m.n(128), m.n(100)});
    const auto x = kr::fvector("x");
    const auto loss = kr::logsumexp(kr::matmul(kr::tanh(kr::matmul(x, a)), b));
    return kr::vectorize(kr::grad(loss, {a, b}), {{x, batch}});
  });
  t.add("derive.physics_network_grad", [](Maker& m) {
    const auto n = m.n(50);
    const auto a = m.f32({n}), b = m.f32({n, n}, small), c = m.f32({n}), x = m.f32({m.n(2000), 1});
    const auto u = kr::matmul(kr::tanh(kr::matmul(kr::tanh(x * a), b)), c);
    const auto curvature = kr::grad(kr::sum(kr::grad(kr::sum(u), x)), x);
    return with_grad(kr::mean(kr::square(curvature + kr::sin(x))), {a, b, c});
  });
}

// Gives a recurrent layer the sweep's weights, and returns them.
List set_weights(Maker& m, nn::Recurrent& layer) {
  List weights;
  for (kr::Shared* weight : {&layer.weight_ih, &layer.weight_hh, &layer.bias_ih, &layer.bias_hh}) {
    *weight = m.parameter(weight->get_shape(), small);
    weights.push_back(*weight);
  }
  return weights;
}

void add_scans(Table& t) {
  t.add("scan.moving_average_f64", [](Maker& m) {
    const auto step = [](const kr::ScanStep& at) {
      return kr::StepResults{.next = 0.9 * at.states[0] + 0.1 * at.slices[0]};
    };
    return kr::Variable(kr::scan({.sequences = {m.f64({m.n(200'000)})}, .states = {0.0}}, step).states[0]);
  });
  t.add("scan.garch_grad_f64", [](Maker& m) {
    const auto p = m.f64({3}, {0.1, 0.5}), returns = m.f64({m.n(20'000)});
    const auto run = kr::scan({.sequences = {returns}, .states = {1.0}}, [&](const kr::ScanStep& at) {
      const auto variance = at.states[0], square = kr::square(at.slices[0]);
      return kr::StepResults{.next = p[0] + p[1] * square + p[2] * variance,
                             .collect = kr::log(variance) + square / variance};
    });
    return with_grad(kr::sum(run.collected[0]), p);
  });
  t.add("scan.gru_grad", [](Maker& m) {
    nn::Initializer init;
    nn::GRU gru(init, m.n(64), m.n(128));
    const List weights = set_weights(m, gru);
    return with_grad(gru(m.f32({m.n(50), m.n(32), m.n(64)})).outputs, weights);
  });
  t.add("scan.wide_lstm", [](Maker& m) {
    nn::Initializer init;
    nn::LSTM lstm(init, m.n(256), m.n(512));
    set_weights(m, lstm);
    return lstm(m.f32({m.n(50), m.n(8), m.n(256)})).outputs;
  });
  t.add("scan.kalman_grad_f64", [](Maker& m) {
    const auto f = m.regular({6, 6}), h = m.f64({3, 6}), seen = m.f64({m.n(500), 3});
    const auto run = kr::scan({.sequences = {seen}, .states = {kr::zeros({6}), kr::eye(6)}}, [&](const auto& at) {
      const auto x = kr::dot(f, at.states[0]), p = kr::dot(kr::dot(f, at.states[1]), kr::transpose(f)) + kr::eye(6);
      const auto hp = kr::dot(h, p), s = kr::dot(hp, kr::transpose(h)) + kr::eye(3);
      const auto error = at.slices[0] - kr::dot(h, x), gain = kr::transpose(kr::solve(s, hp));
      const auto next = p - kr::dot(gain, hp);
      return kr::StepResults{.next = {x + kr::dot(gain, error), (next + kr::transpose(next)) / 2},
                             .collect = kr::dot(error, kr::solve(s, error)) + kr::logabsdet(s)};
    });
    return with_grad(kr::sum(run.collected[0]), {f, h});
  });
  t.add("scan.markov_grad_f64", [](Maker& m) {
    const auto moves = m.f64({m.n(30), m.n(30)}), seen = m.f64({m.n(500), m.n(30)});
    const auto step = [&](const kr::Variable& so_far, const kr::Variable& row) {
      return kr::logsumexp(so_far(slice(), newaxis) + moves, {.axis = 0}) + row;
    };
    return with_grad(kr::logsumexp(kr::foldl(step, seen, kr::zeros({m.n(30)}))), {moves, seen});
  });
  t.add("scan.lorenz_ensemble", [](Maker& m) {
    const auto run = kr::scan({.states = {m.f32({m.n(1000), 3})}, .steps = m.n(200)}, [](const kr::ScanStep& at) {
      const auto s = at.states[0], x = s(slice(), 0), y = s(slice(), 1), z = s(slice(), 2);
      return kr::StepResults{.next =
                                 s + 0.002 * kr::stack({10 * (y - x), x * (28 - z) - y, x * y - 2 * z}, {.axis = 1})};
    });
    return run.last[0];
  });
  t.add("scan.ifelse_f64", [](Maker& m) {
    const auto step = [](const kr::Variable& h, const kr::Variable& x) {
      return kr::ifelse(x[0] > 0, kr::tanh(h + x), 0.9 * h);
    };
    return kr::foldl(step, m.f64({m.n(10'000), m.n(20)}), kr::zeros({m.n(20)}));
  });
  t.add("scan.until_converged_f64", [](Maker& m) {  // Conjugate gradients.
    const auto a = m.definite({m.n(500), m.n(500)}), b = m.f64({m.n(500)});
    const auto run = kr::scan({.states = {kr::zeros_like(b), b, b, kr::dot(b, b)}}, [&](const kr::ScanStep& at) {
      const auto p = at.states[2], old = at.states[3], ap = kr::dot(a, p), length = old / kr::dot(p, ap);
      const auto r = at.states[1] - length * ap, now = kr::dot(r, r);
      return kr::StepResults{.next = {at.states[0] + length * p, r, r + now / old * p, now}, .until = now < 1e-20};
    });
    return run.last[0];
  });
}

void add_free_extents(Table& t) {
  t.add("free.batch_grad", [](Maker& m) {
    const auto a = m.f32({m.n(200), m.n(300)}, small), b = m.f32({m.n(300), 10});
    const auto x = m.f32({m.changing(300), m.n(200)});
    return with_grad(kr::matmul(kr::tanh(kr::matmul(x, a)), b), {a, b});
  });
  t.add("free.row_length", [](Maker& m) { return kr::softmax(m.f32({m.n(2000), m.changing(200)})); });
  t.add("free.attention_length", [](Maker& m) {
    const kr::Shape shape{1, 8, m.changing(300), 64};
    const auto q = m.f32(shape), k = m.f32(shape), v = m.f32(shape);
    return nn::attention(q, k, v);
  });
  t.add("free.image_size", [](Maker& m) {
    const auto x = m.f32({1, m.n(32), m.changing(100), m.changing(100)}), w = m.f32({m.n(32), m.n(32), 3, 3});
    return kr::relu(kr::conv2d(x, w, {.padding = 1}));
  });
}

// The peers' time for these is mostly Python's.
void add_tiny(Table& t) {
  t.add("tiny.axpy_f64", [](Maker& m) {
    const auto x = m.f64({m.n(1000)}), y = m.f64({m.n(1000)});
    return 2 * x + y;
  });
  t.add("tiny.softmax", [](Maker& m) { return kr::softmax(m.f32({m.n(8), m.n(100)})); });
  t.add("tiny.sort_f64", [](Maker& m) { return kr::sort(m.f64({m.n(200)})); });
  t.add("tiny.matmul", [](Maker& m) {
    const auto a = m.f32({m.n(32), m.n(32)}), b = m.f32({m.n(32), m.n(32)});
    return kr::matmul(a, b);
  });
  t.add("tiny.solve_32", [](Maker& m) {
    const auto a = m.regular({m.n(32), m.n(32)}), b = m.f64({m.n(32)});
    return kr::solve(a, b);
  });
  t.add("tiny.cholesky_32", [](Maker& m) { return kr::cholesky(m.definite({m.n(32), m.n(32)})); });
}

}  // namespace

std::vector<Program> all_programs() {
  Table table;
  for (const auto add : {add_maps,         add_reductions,   add_orders,   add_moves,   add_indexing,  add_products,
                         add_convolutions, add_attention,    add_linalg,   add_draws,   add_training,  add_derivatives,
                         add_scans,        add_free_extents, add_tiny,     add_recipes, add_methods,   add_trades,
                         add_blocks,       add_gemm,         add_matrices, add_library, add_gradbench, add_science}) {
    add(table);
  }
  return table;
}
