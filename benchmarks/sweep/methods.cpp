// Everyday methods for signals, geometry and learning, in the order of methods.py.

#include <kroton/nn.h>

#include "sweep.h"

namespace nn = kroton::nn;

namespace {

using kr::ellipsis;
using kr::newaxis;
using kr::none;
using kr::slice;
using List = std::vector<kr::Variable>;

void add_signals(Table& t) {
  t.add("signal.fir_filter", [](Maker& m) {
    const auto x = m.f32({4, 1, m.n(50'000)}), taps = m.f32({1, 1, 63});
    return kr::conv1d(x, taps);
  });
  t.add("signal.mel_spectrogram", [](Maker& m) {
    const auto parts = m.f32({m.n(2000), 257, 2}), bank = m.f32({257, 40}, {0, 1});
    return kr::log(kr::matmul(kr::sum(parts * parts, {.axis = 2}), bank) + 1e-3);
  });
  t.add("signal.frames", [](Maker& m) {
    const auto count = m.n(1500);
    const auto x = m.f32({160 * count + 240}), window = m.f32({400});
    return x[160 * kr::arange(count)(slice(), newaxis) + kr::arange(400)] * window;
  });
  t.add("signal.peaks_f64", [](Maker& m) {
    const auto x = m.f64({m.n(500'000)}), middle = x[slice(1, -1)];
    return kr::nonzero(middle > x[slice(none, -2)] && middle > x[slice(2, none)] && middle > 0.5);
  });
  t.add("signal.mu_law", [](Maker& m) {
    const auto x = m.f32({m.n(800'000)});
    return kr::sign(x) * kr::log1p(255 * kr::abs(x)) / 5.545;
  });
  t.add("signal.resample_f64", [](Maker& m) {
    const auto length = m.n(40'000);
    const auto x = m.f64({length}), at = m.f64({m.n(200'000)}, {0, static_cast<double>(length) - 1.01});
    const auto i = kr::cast(at, kr::DType::Int64);
    return x[i] + (at - i) * (x[i + 1] - x[i]);
  });
  t.add("signal.total_variation_grad", [](Maker& m) {
    const auto x = m.f32({3, m.n(400), m.n(400)}), corner = x(slice(), slice(none, -1), slice(none, -1));
    const auto down = x(slice(), slice(1, none), slice(none, -1)) - corner;
    const auto across = x(slice(), slice(none, -1), slice(1, none)) - corner;
    return with_grad(kr::sum(kr::sqrt(down * down + across * across + 1e-3)), x);
  });
  t.add("signal.haar", [](Maker& m) {
    const auto x = m.f32({m.n(64), 2 * m.n(6000)});
    const auto even = x(slice(), slice(0, none, 2)), odd = x(slice(), slice(1, none, 2));
    return kr::concatenate({(even + odd) * 0.7071, (even - odd) * 0.7071}, {.axis = 1});
  });
  t.add("signal.stereo_to_shorts", [](Maker& m) {
    const auto x = m.f32({2, m.n(500'000)}, {-1.2, 1.2});
    return kr::cast(kr::clip(kr::transpose(x), -1, 1) * 32'767, kr::DType::Int16);
  });
  t.add("signal.resonators_f64", [](Maker& m) {
    const auto x = m.f64({m.n(10'000)}), gain = m.f64({m.n(24)});
    const auto rest = kr::zeros({m.n(24)});
    const auto run = kr::scan({.sequences = {x}, .states = {rest, rest}}, [&](const kr::ScanStep& at) {
      return kr::StepResults{.next = {at.slices[0] + gain * at.states[0] - 0.9 * at.states[1], at.states[0]}};
    });
    return kr::Variable(run.states[0]);
  });
}

kr::Variable cross(const kr::Variable& a, const kr::Variable& b) {
  const auto term = [&](int i, int j) { return a(ellipsis, i) * b(ellipsis, j) - a(ellipsis, j) * b(ellipsis, i); };
  return kr::stack({term(1, 2), term(2, 0), term(0, 1)}, {.axis = -1});
}

void add_geometry(Table& t) {
  t.add("geometry.project", [](Maker& m) {
    const auto points = m.f32({m.n(200'000), 3}), turn = m.f32({3, 3}), shift = m.f32({3}, {5, 6});
    const auto seen = kr::matmul(points, turn) + shift;
    return seen(slice(), slice(0, 2)) / seen(slice(), slice(2, 3));
  });
  t.add("geometry.face_normals", [](Maker& m) {
    const auto vertices = m.f32({m.n(20'000), 3}), faces = m.ints({m.n(50'000), 3}, m.n(20'000));
    const auto corners = vertices[faces];
    return cross(corners(slice(), 1) - corners(slice(), 0), corners(slice(), 2) - corners(slice(), 0));
  });
  t.add("geometry.quaternions_f64", [](Maker& m) {
    const auto q = m.f64({m.n(60'000), 4}), v = m.f64({m.n(60'000), 3}), axis = q(slice(), slice(1, 4));
    return v + 2 * cross(axis, cross(axis, v) + q(slice(), slice(0, 1)) * v);
  });
  t.add("geometry.chamfer_grad", [](Maker& m) {
    const auto a = m.f32({m.n(1000), 3}), b = m.f32({m.n(1200), 3});
    const auto squares = kr::sum(kr::square(a(slice(), newaxis) - b), {.axis = 2});
    return with_grad(kr::mean(kr::min(squares, {.axis = 0})) + kr::mean(kr::min(squares, {.axis = 1})), a);
  });
  t.add("geometry.springs_grad_f64", [](Maker& m) {
    const auto count = m.n(10'000), springs = m.n(40'000);
    const auto x = m.f64({count, 3}), from = m.ints({springs}, count), to = m.ints({springs}, count);
    return with_grad(kr::sum(kr::square(kr::sqrt(kr::sum(kr::square(x[from] - x[to]), {.axis = 1}) + 0.01) - 1)), x);
  });
  t.add("geometry.skinning", [](Maker& m) {
    const auto weights = m.f32({m.n(20'000), 24}), bones = m.f32({24, 3, 4}), points = m.f32({m.n(20'000), 4});
    return kr::einsum("vb,bij,vj->vi", {weights, bones, points});
  });
  t.add("geometry.voxel_counts", [](Maker& m) {
    const auto cells = kr::cast(m.f32({m.n(300'000), 3}, {0, 0.999}) * 32, kr::DType::Int64);
    return kr::inc_subtensor(
        kr::zeros({32, 32, 32}, kr::DType::Int32)(cells(slice(), 0), cells(slice(), 1), cells(slice(), 2)), 1);
  });
  t.add("geometry.ray_spheres", [](Maker& m) {
    const auto rays = m.f32({m.n(30'000), 3}), centres = m.f32({m.n(40), 3}, {-3, 3});
    const auto along = kr::matmul(rays, kr::transpose(centres));
    const auto room = along * along - kr::sum(centres * centres, {.axis = 1}) + 1;
    return kr::min(kr::where(room > 0, along - kr::sqrt(kr::abs(room)), 10), {.axis = 1});
  });
  t.add("geometry.volume_rendering_grad", [](Maker& m) {
    const auto density = m.f32({m.n(2000), 64}, {0, 0.1}), colours = m.f32({m.n(2000), 64, 3});
    const auto weights = kr::exp(density - kr::cumsum(density, {.axis = 1})) * (1 - kr::exp(-density));
    return with_grad(kr::sum(weights(ellipsis, newaxis) * colours, {.axis = 1}), {density, colours});
  });
  t.add("geometry.laplacian_3d_f64", [](Maker& m) {
    const auto u = m.f64({m.n(80), m.n(80), m.n(80)});
    const kr::Slice in = slice(1, -1), low = slice(none, -2), high = slice(2, none);
    const auto around =
        u(low, in, in) + u(high, in, in) + u(in, low, in) + u(in, high, in) + u(in, in, low) + u(in, in, high);
    return kr::set_subtensor(u(in, in, in), around / 6);
  });
}

void add_learning(Table& t) {
  t.add("learn.kmeans_step", [](Maker& m) {
    const auto x = m.f32({m.n(20'000), 32}), centres = m.f32({m.n(50), 32});
    const auto nearest =
        kr::argmin(kr::sum(centres * centres, {.axis = 1}) - 2 * kr::matmul(x, kr::transpose(centres)), {.axis = 1});
    return kr::inc_subtensor(kr::zeros_like(centres)[nearest], x);
  });
  t.add("learn.sinkhorn_f64", [](Maker& m) {
    const auto kernel = kr::exp(m.f64({m.n(300), m.n(250)}));
    const auto step = [&](const kr::ScanStep& at) {
      return kr::StepResults{.next = 1 / kr::matmul(kernel, 1 / kr::matmul(at.states[0], kernel))};
    };
    return kr::Variable(kr::scan({.states = {kr::ones({m.n(300)})}, .steps = 20}, step).last[0]);
  });
  t.add("learn.nmf_step", [](Maker& m) {
    const auto v = m.f32({m.n(1000), m.n(800)}, {0, 1}), w = m.f32({m.n(1000), 12}, {0.1, 1}),
               h = m.f32({12, m.n(800)}, {0.1, 1});
    return h * kr::matmul(kr::transpose(w), v / kr::matmul(w, h)) / kr::sum(w, {.axis = 0})(slice(), newaxis);
  });
  t.add("learn.focal_loss_grad", [](Maker& m) {
    const auto logits = m.f32({m.n(8000), m.n(80)}, {-4, 4}), signs = kr::sign(m.f32({m.n(8000), m.n(80)}));
    return with_grad(kr::mean(kr::square(kr::sigmoid(-signs * logits)) * kr::softplus(-signs * logits)), logits);
  });
  t.add("learn.distillation_grad", [](Maker& m) {
    const auto student = m.f32({m.n(64), m.n(8000)}), teacher = m.f32({m.n(64), m.n(8000)});
    const auto target = kr::log_softmax(teacher / 2);
    return with_grad(kr::sum(kr::exp(target) * (target - kr::log_softmax(student / 2))), student);
  });
  t.add("learn.policy_clip_grad", [](Maker& m) {
    const auto logits = m.f32({m.n(20'000), 6}), actions = m.ints({m.n(20'000), 1}, 6), gain = m.f32({m.n(20'000), 1});
    const auto ratio = 6 * kr::exp(kr::take_along_axis(kr::log_softmax(logits), actions, 1));
    return with_grad(kr::mean(kr::minimum(ratio * gain, kr::clip(ratio, 0.8, 1.2) * gain) + 1), logits);
  });
  t.add("learn.route_experts", [](Maker& m) {
    const auto x = m.f32({m.n(4000), m.n(128)}), router = m.f32({m.n(128), 16});
    return kr::softmax(kr::top_k(kr::matmul(x, router), 2).values);
  });
  t.add("learn.best_split_f64", [](Maker& m) {
    const auto rows = m.n(5000);
    const auto x = m.f64({m.n(16), rows}), y = m.f64({rows});
    const auto left = kr::cumsum(y[kr::argsort(x)], {.axis = 1});
    return kr::max(left * left / (kr::arange(rows) + 1), {.axis = 1});
  });
  t.add("learn.pagerank_f64", [](Maker& m) {
    const auto nodes = m.n(20'000), edges = m.n(100'000);
    const auto from = m.ints({edges}, nodes), to = m.ints({edges}, nodes), share = m.f64({edges}, {0, 0.3});
    const auto step = [&](const kr::ScanStep& at) {
      return kr::StepResults{.next = 0.15 + kr::inc_subtensor(kr::zeros({nodes})[to], at.states[0][from] * share)};
    };
    return kr::Variable(kr::scan({.states = {kr::ones({nodes})}, .steps = 5}, step).last[0]);
  });
  t.add("learn.low_rank_adapter_grad", [](Maker& m) {
    const auto width = m.n(512);
    const auto x = m.f32({m.n(256), width}), w = m.f32({width, width}), a = m.f32({width, 8}), b = m.f32({8, width});
    return with_grad(nn::gelu((kr::matmul(x, w) + kr::matmul(kr::matmul(x, a), b)) / 16), {a, b});
  });
}

}  // namespace

void add_methods(Table& t) {
  add_signals(t);
  add_geometry(t);
  add_learning(t);
}
