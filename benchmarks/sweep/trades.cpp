// Programs from finance, sequence processing and simulation, in the order of trades.py.

#include <kroton/nn.h>

#include <numbers>

#include "sweep.h"

namespace nn = kroton::nn;

namespace {

using kr::ellipsis;
using kr::newaxis;
using kr::none;
using kr::slice;
using List = std::vector<kr::Variable>;

void add_finance(Table& t) {
  t.add("finance.option_greeks_f64", [](Maker& m) {
    const auto spot = m.f64({m.n(100'000)}, {0.5, 2}), vol = m.f64({m.n(100'000)}, {0.1, 0.5});
    const auto normal = [](const kr::Variable& x) { return (1 + kr::erf(x / std::numbers::sqrt2)) / 2; };
    const auto d = kr::log(spot) / vol + vol / 2;
    return with_grad(kr::sum(spot * normal(d) - normal(d - vol)), {spot, vol});
  });
  t.add("finance.asian_option", [](Maker& m) {
    const auto paths = kr::exp(kr::cumsum(m.f32({m.n(10'000), m.n(100)}, {-0.05, 0.05}), {.axis = 1}));
    return kr::mean(kr::relu(kr::mean(paths, {.axis = 1}) - 1));
  });
  t.add("finance.value_at_risk_f64", [](Maker& m) {
    const auto scenarios = m.n(20'000);
    const auto returns = m.f64({scenarios, m.n(30)}), weights = m.f64({m.n(30), 4});
    return kr::mean(kr::sort(kr::matmul(returns, weights), {.axis = 0})[slice(0, scenarios / 20)], {.axis = 0});
  });
  t.add("finance.log_returns_f64", [](Maker& m) {
    const auto logs = kr::log(m.f64({m.n(2500), m.n(200)}, {1, 2}));
    const auto returns = logs[slice(1, none)] - logs[slice(none, -1)];
    return List{returns, kr::std(returns, {.axis = 0})};
  });
  t.add("finance.binomial_tree_f64", [](Maker& m) {
    const auto steps = m.n(400);
    const auto payoff = kr::relu(m.f64({2 * steps}));
    const auto step = [&](const kr::ScanStep& at) {
      const auto held = 0.499 * (at.states[0][slice(1, none)] + at.states[0][slice(none, -1)]);
      return kr::StepResults{.next = kr::maximum(kr::pad(held, {{0, 1}}), payoff)};
    };
    return kr::Variable(kr::scan({.states = {payoff}, .steps = steps}, step).last[0]);
  });
  t.add("finance.bond_prices_grad_f64", [](Maker& m) {
    const auto flows = m.f64({m.n(5000), 60}, {0, 1}), yield = m.f64({m.n(5000), 1}, {0.01, 0.1});
    return with_grad(kr::sum(flows / kr::pow(1 + yield, (kr::arange(60) + 1) / 2), {.axis = 1}), yield);
  });
  t.add("finance.daily_bars", [](Maker& m) {
    const auto ticks = kr::reshape(m.f32({m.n(20'000) * 78}), {-1, 78});
    return kr::stack({ticks(slice(), 0), kr::max(ticks, {.axis = 1}), kr::min(ticks, {.axis = 1}), ticks(slice(), -1)},
                     {.axis = 1});
  });
  t.add("finance.winsorize_f64", [](Maker& m) {
    const auto assets = m.n(500);
    const auto x = m.f64({m.n(200), assets}), sorted = kr::sort(x);
    return kr::clip(x, sorted(slice(), assets / 20, newaxis), sorted(slice(), -1 - assets / 20, newaxis));
  });
  t.add("finance.portfolio_risks_f64", [](Maker& m) {
    const auto weights = m.f64({m.n(4000), m.n(60)}), covariance = m.definite({m.n(60), m.n(60)});
    return kr::sqrt(kr::einsum("pi,ij,pj->p", {weights, covariance, weights}));
  });
  t.add("finance.loan_defaults_grad", [](Maker& m) {
    const auto x = m.f32({m.n(50'000), 14}), w = m.f32({14}), grades = m.ints({m.n(50'000)}, 7), level = m.f32({7});
    return with_grad(kr::mean(kr::softplus(kr::matmul(x, w) + level[grades])), {w, level});
  });
}

void add_sequences(Table& t) {
  t.add("text.bigram_counts", [](Maker& m) {
    const auto text = m.ints({m.n(500'000)}, 96, kr::DType::UInt8);
    return kr::inc_subtensor(kr::zeros({96, 96}, kr::DType::Int64)(text[slice(none, -1)], text[slice(1, none)]), 1);
  });
  t.add("text.masked_mean", [](Maker& m) {
    const auto tokens = m.n(128);
    const auto x = m.f32({32, tokens, m.n(256)}), lengths = m.ints({32, 1}, tokens) + 1;
    const auto kept = kr::where((kr::arange(tokens) < lengths)(ellipsis, newaxis), x, 0);
    return kr::sum(kept, {.axis = 1}) / kr::cast(lengths, kr::DType::Float32);
  });
  t.add("text.tf_idf", [](Maker& m) {
    const auto counts = kr::cast(m.ints({m.n(500), m.n(3000)}, 3, kr::DType::Int32), kr::DType::Float32);
    const auto rarity = kr::log(m.n(500) / kr::sum(kr::minimum(counts, 1), {.axis = 0}));
    return counts / kr::sum(counts, {.axis = 1, .keepdims = true}) * rarity;
  });
  t.add("text.beam_step", [](Maker& m) {
    const auto logits = m.f32({8, 4, m.n(16'000)}), scores = m.f32({8, 4, 1});
    return kr::top_k(kr::reshape(kr::log_softmax(logits) + scores, {8, -1}), 4).values;
  });
  t.add("text.skip_gram_grad", [](Maker& m) {
    const auto words = m.n(10'000);
    const auto in = m.f32({words, 50}), out = m.f32({words, 50});
    const auto centre = m.ints({m.n(1000)}, words), others = m.ints({m.n(1000), 6}, words);
    return with_grad(kr::mean(kr::softplus(kr::einsum("bd,bkd->bk", {in[centre], out[others]}))), {in, out});
  });
  t.add("text.hamming_distances", [](Maker& m) {
    const auto a = m.ints({m.n(300), 100}, 4, kr::DType::UInt8), b = m.ints({m.n(400), 100}, 4, kr::DType::UInt8);
    return kr::sum(a(slice(), newaxis) != b, {.axis = 2});
  });
  t.add("text.relative_bias", [](Maker& m) {
    const auto tokens = m.n(256);
    const auto scores = m.f32({8, tokens, tokens}), table = m.f32({8, 65});
    const auto distance = kr::clip(kr::arange(tokens)(slice(), newaxis) - kr::arange(tokens), -32, 32) + 32;
    return kr::softmax(scores + table(slice(), distance));
  });
  t.add("text.gated_recurrence_grad", [](Maker& m) {
    const auto x = m.f32({m.n(500), 4, m.n(96)}), gates = m.f32({m.n(500), 4, m.n(96)});
    const auto step = [](const kr::ScanStep& at) {
      return kr::StepResults{.next = at.slices[0] + at.slices[1] * at.states[0]};
    };
    const auto run = kr::scan({.sequences = {x, kr::sigmoid(gates)}, .states = {kr::zeros_like(x[0])}}, step);
    return with_grad(run.states[0], {x, gates});
  });
  t.add("text.reverse_padded", [](Maker& m) {
    const auto tokens = m.n(200);
    const auto x = m.f32({64, tokens, m.n(64)}), lengths = m.ints({64, 1}, tokens), place = kr::arange(tokens);
    return x(kr::arange(64)(slice(), newaxis), kr::where(place < lengths, lengths - 1 - place, place));
  });
  t.add("text.convolution_over_time", [](Maker& m) {
    const auto x = m.f32({32, m.n(100), m.n(60)}), w = m.f32({m.n(100), m.n(100), 3});
    return kr::max(kr::relu(kr::conv1d(x, w)), {.axis = 2});
  });
}

kr::Variable rolled(const kr::Variable& x, int axis, int shift) {
  std::vector<kr::Index> tail(axis, slice());
  std::vector<kr::Index> head = tail;
  tail.emplace_back(slice(-shift, none));
  head.emplace_back(slice(none, -shift));
  return kr::concatenate({kr::subtensor(x, tail), kr::subtensor(x, head)}, {.axis = axis});
}

kr::Variable around(const kr::Variable& x, int axis) { return rolled(x, axis, 1) + rolled(x, axis, -1); }

void add_simulations(Table& t) {
  t.add("simulate.life", [](Maker& m) {
    const auto cells = m.ints({m.n(1000), m.n(1000)}, 2, kr::DType::UInt8);
    const auto columns = cells + around(cells, 0), neighbours = columns + around(columns, 1) - cells;
    return neighbours == 3 || (neighbours == 2 && cells == 1);
  });
  t.add("simulate.reaction_diffusion", [](Maker& m) {
    const auto u = m.f32({m.n(500), m.n(500)}), v = m.f32({m.n(500), m.n(500)});
    const auto laplacian = [](const kr::Variable& x) { return around(x, 0) + around(x, 1) - 4 * x; };
    return List{u + 0.16 * laplacian(u) - u * v * v, v + 0.08 * laplacian(v) + u * v * v};
  });
  t.add("simulate.mandelbrot", [](Maker& m) {
    const auto a = m.f32({m.n(200), m.n(200)}, {-0.4, 0.2}), b = m.f32({m.n(200), m.n(200)}, {-0.4, 0.4});
    const auto step = [&](const kr::ScanStep& at) {
      const auto x = at.states[0], y = at.states[1];
      return kr::StepResults{.next = {x * x - y * y + a, 2 * x * y + b}};
    };
    return kr::Variable(kr::scan({.states = {a, b}, .steps = 50}, step).last[0]);
  });
  t.add("simulate.lennard_jones_grad_f64", [](Maker& m) {
    const auto x = m.f64({m.n(500), 3}, {0, 10});
    const auto apart = x(slice(), newaxis) - x, nearest = apart - 10 * kr::rint(apart / 10);
    const auto sixth = kr::pow(kr::sum(nearest * nearest, {.axis = 2}) + 0.8, -3);
    return with_grad(kr::sum(sixth * sixth - sixth), x);
  });
  t.add("simulate.particle_resampling_f64", [](Maker& m) {
    const auto count = m.n(1000);
    const auto states = m.f64({count, 6}), edges = kr::cumsum(kr::softmax(m.f64({count})));
    return states[kr::searchsorted(edges, (kr::arange(count) + 0.5) / count)];
  });
  t.add("simulate.value_iteration_f64", [](Maker& m) {
    const auto states = m.n(2000);
    const auto next = m.ints({states, 4, 3}, states), chance = m.f64({states, 4, 3}, {0, 0.6}),
               reward = m.f64({states, 4});
    const auto step = [&](const kr::ScanStep& at) {
      return kr::StepResults{.next = kr::max(reward + kr::sum(chance * at.states[0][next], {.axis = 2}), {.axis = 1})};
    };
    return kr::Variable(kr::scan({.states = {kr::zeros({states})}, .steps = 20}, step).last[0]);
  });
  t.add("simulate.shortest_paths", [](Maker& m) {
    const auto d = m.f32({m.n(200), m.n(200)}, {0, 1});
    return kr::min(d(ellipsis, newaxis) + d, {.axis = 1});
  });
  t.add("simulate.element_forces_f64", [](Maker& m) {
    const auto nodes = m.n(8000);
    const auto stiffness = m.f64({m.n(8000), 8, 8}), u = m.f64({nodes}), corners = m.ints({m.n(8000), 8}, nodes);
    return kr::inc_subtensor(kr::zeros_like(u)[corners], kr::einsum("eij,ej->ei", {stiffness, u[corners]}));
  });
  t.add("simulate.kernel_density_f64", [](Maker& m) {
    const auto samples = m.f64({m.n(1000), 2}), grid = m.f64({m.n(600), 2});
    return kr::logsumexp(-8 * kr::sum(kr::square(grid(slice(), newaxis) - samples), {.axis = 2}), {.axis = 1});
  });
  t.add("simulate.multigrid_transfer_f64", [](Maker& m) {
    const auto half = m.n(350);
    const auto fine = m.f64({2 * half, 2 * half});
    const auto coarse = kr::mean(kr::reshape(fine, {half, 2, half, 2}), {.axis = {1, 3}});
    return fine - kr::repeat(kr::repeat(coarse, 2, {.axis = 0}), 2, {.axis = 1});
  });
}

}  // namespace

void add_trades(Table& t) {
  add_finance(t);
  add_sequences(t);
  add_simulations(t);
}
