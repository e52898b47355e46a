// Special functions, array functions, transforms, draws, volumes and solvers, in the order of library.py. Each comes
// small and large.

#include "sweep.h"

namespace {

using V = const kr::Variable&;

/// `build` is given about how many elements to work on.
void add_both(Table& t, const std::string& name, const std::function<Graph(Maker&, std::int64_t)>& build) {
  t.add(name + "_small", [=](Maker& m) { return build(m, m.n(3000)); });
  t.add(name + "_large", [=](Maker& m) { return build(m, m.n(300'000)); });
}

void add_special(Table& t) {
  const auto unary = [&](const std::string& name, kr::Variable (*f)(const kr::Operand&), Range range) {
    add_both(t, "special." + name, [=](Maker& m, auto n) { return f(m.f64({n}, range)); });
  };
  const auto binary = [&](const std::string& name, kr::Variable (*f)(const kr::Operand&, const kr::Operand&)) {
    add_both(t, "special." + name, [=](Maker& m, auto n) {
      const auto a = m.f64({n}, {0.1, 20});
      return f(a, m.f64({n}, {0.1, 20}));
    });
  };
  unary("ndtr", kr::ndtr, {-6, 6});
  unary("log_ndtr", kr::log_ndtr, {-12, 6});
  unary("ndtri", kr::ndtri, {1e-9, 1});
  unary("logit", kr::logit, {1e-9, 1});
  unary("trigamma", [](const kr::Operand& x) { return kr::polygamma(1, x); }, {0.1, 20});
  unary("polygamma_3", [](const kr::Operand& x) { return kr::polygamma(3, x); }, {0.1, 20});
  unary("i0e", kr::i0e, {-20, 20});
  unary("i1e", kr::i1e, {-20, 20});
  unary("j0", kr::j0, {-20, 20});
  unary("j1", kr::j1, {-20, 20});
  binary("xlog1py", kr::xlog1py);
  binary("hypot", kr::hypot);
  binary("betaln", kr::betaln);
  binary("gammainc", kr::gammainc);
  binary("gammaincc", kr::gammaincc);
  add_both(t, "special.betainc", [](Maker& m, auto n) {
    const auto a = m.f64({n}, {0.1, 20}), b = m.f64({n}, {0.1, 20});
    return kr::betainc(a, b, m.f64({n}, {0, 1}));
  });
  add_both(t, "special.probit_grad", [](Maker& m, auto n) {
    const auto x = m.f64({n}, {-6, 6});
    return with_grad(kr::sum(kr::log_ndtr(x)), {x});
  });
}

void add_arrays(Table& t) {
  const auto of_rows = [&](const std::string& name, const std::function<kr::Variable(V)>& f, Range range = {}) {
    add_both(t, "array." + name, [=](Maker& m, auto n) { return f(m.f32({n / 300, 300}, range)); });
  };
  of_rows("cumprod", [](V x) { return kr::cumprod(x, {1}); }, {0.9, 1.1});
  of_rows("cummax", [](V x) { return kr::cummax(x, {1}); });
  of_rows("logcumsumexp", [](V x) { return kr::logcumsumexp(x, {1}); });
  of_rows("quantile", [](V x) { return kr::quantile(x, 0.9, {.axis = 1}); });
  of_rows("median", [](V x) { return kr::median(x); }, {0, 1});
  of_rows("flip", [](V x) { return kr::flip(x); });
  of_rows("roll", [](V x) { return kr::roll(x, 7, {1}); });
  of_rows("diff", [](V x) { return kr::diff(x, {.n = 2}); });
  of_rows("split", [](V x) {
    const auto parts = kr::split(x, 3, {1});
    return parts[0] * parts[1] + parts[2];
  });
  of_rows("pad_edge", [](V x) { return kr::pad(x, {{3, 3}}, {.mode = kr::PadMode::Edge}); });
  of_rows("pad_reflect", [](V x) { return kr::pad(x, {{3, 3}}, {.mode = kr::PadMode::Reflect}); });
  of_rows("pad_wrap", [](V x) { return kr::pad(x, {{3, 3}}, {.mode = kr::PadMode::Wrap}); });
  add_both(t, "array.linspace", [](Maker& m, auto n) { return kr::linspace(m.f64({}), 5, n); });
  add_both(t, "array.searchsorted", [](Maker& m, auto n) {
    const auto edges = kr::cumsum(m.f64({1000}, {0, 1}));
    return kr::searchsorted(edges, m.f64({n}, {0, 500}));
  });
  add_both(t, "array.interp", [](Maker& m, auto n) {
    const auto knots = kr::cumsum(m.f64({200}, {0.1, 1})), values = m.f64({200});
    return kr::interp(m.f64({n}, {0, 110}), knots, values);
  });
  add_both(t, "array.unique", [](Maker& m, auto n) { return kr::unique(m.ints({n}, n / 3)); });
  add_both(t, "array.bincount", [](Maker& m, auto n) { return kr::bincount(m.ints({n}, 100)); });
  add_both(t, "array.segment_sum", [](Maker& m, auto n) {
    const auto rows = m.f32({n / 20, 20});
    return kr::segment_sum(rows, m.ints({n / 20}, 50), 50);
  });
  add_both(t, "array.shifts", [](Maker& m, auto n) {
    const auto x = m.ints({n}, 1 << 20, kr::DType::Int32);
    return kr::bitwise_xor(kr::left_shift(x, 5), kr::right_shift(x, 3));
  });
}

void add_transforms(Table& t) {
  // A length that followed `--scale` would change its kind, so there are several kinds.
  for (const std::int64_t length : {64, 1000, 1009}) {
    add_both(t, "fft.rows_of_" + std::to_string(length),
             [=](Maker& m, auto n) { return kr::fft(m.f32({n / length, length, 2})); });
  }
  add_both(t, "fft.inverse_f64", [](Maker& m, auto n) { return kr::ifft(m.f64({n / 512, 512, 2})); });
  add_both(t, "fft.one_line_f64", [](Maker& m, auto n) { return kr::fft(m.f64({n, 2})); });
  add_both(t, "fft.power_spectrum", [](Maker& m, auto n) { return kr::complex_abs(kr::rfft(m.f32({n / 400, 400}))); });
  add_both(t, "fft.filter_f64", [](Maker& m, auto n) {
    const auto x = m.f64({n / 1024, 1024}), response = m.f64({513, 2});
    return kr::irfft(kr::complex_mul(kr::rfft(x), response));
  });
}

void add_distributions(Table& t) {
  using Streams = kr::RandomStreams;
  const auto draw = [&](const std::string& name, const std::function<kr::Variable(Streams&, kr::Extents, V)>& f) {
    add_both(t, "draw." + name, [=](Maker& m, auto n) {
      Streams random(1);
      return f(random, {n}, m.f64({n}, {0.5, 20}));
    });
  };
  draw("exponential", [](Streams& random, const auto& n, V a) { return random.exponential(n, a); });
  draw("gamma", [](Streams& random, const auto& n, V a) { return random.gamma(n, a); });
  draw("beta", [](Streams& random, const auto& n, V a) { return random.beta(n, a, 3); });
  draw("poisson", [](Streams& random, const auto& n, V a) { return random.poisson(n, a); });
  draw("binomial", [](Streams& random, const auto& n, V a) { return random.binomial(n, 100, a / 25); });
  draw("truncated_normal", [](Streams& random, const auto& n, V a) { return random.truncated_normal(n, -1, a / 5); });
  add_both(t, "draw.dirichlet", [](Maker& m, auto n) { return Streams(1).dirichlet({n / 10}, m.f64({10}, {0.5, 5})); });
  add_both(t, "draw.multivariate_normal", [](Maker& m, auto n) {
    const auto mean = m.f64({10});
    return Streams(1).multivariate_normal({n / 10}, mean, m.definite({10, 10}));
  });
}

void add_windows(Table& t) {
  const auto volume = [](Maker& m, std::int64_t n) { return m.f32({1, 8, n / 1152, 12, 12}); };
  const auto image = [](Maker& m, std::int64_t n) { return m.f32({1, n / 1500, 30, 50}); };
  add_both(t, "window.conv3d", [=](Maker& m, auto n) {
    const auto x = volume(m, n);
    return kr::conv3d(x, m.f32({16, 8, 3, 3, 3}), {.padding = 1});
  });
  add_both(t, "window.conv3d_grad", [=](Maker& m, auto n) {
    const auto x = volume(m, n), w = m.f32({16, 8, 3, 3, 3});
    return with_grad(kr::conv3d(x, w, {.padding = 1}), {x, w});
  });
  add_both(t, "window.causal_conv1d", [](Maker& m, auto n) {
    const auto x = m.f32({1, 16, n / 16});
    return kr::conv(x, m.f32({16, 16, 3}), {.padding = 4, .padding_after = 0, .dilation = 2});
  });
  add_both(t, "window.max_pool3d", [=](Maker& m, auto n) { return kr::max_pool(volume(m, n)); });
  add_both(t, "window.padded_max_pool",
           [=](Maker& m, auto n) { return kr::max_pool(image(m, n), {.window = 3, .stride = 2, .padding = 1}); });
  add_both(t, "window.padded_avg_pool",
           [=](Maker& m, auto n) { return kr::avg_pool(image(m, n), {.window = 3, .stride = 1, .padding = 1}); });
  add_both(t, "window.adaptive_avg_pool", [=](Maker& m, auto n) { return kr::adaptive_avg_pool(image(m, n), {7, 7}); });
  using enum kr::Interpolation;
  for (const auto& [name, method] : {std::pair("nearest", Nearest), {"linear", Linear}, {"cubic", Cubic}}) {
    add_both(t, std::string("window.resize_") + name,
             [=, chosen = method](Maker& m, auto n) { return kr::resize(image(m, n), {47, 81}, {.method = chosen}); });
  }
}

void add_solvers(Table& t) {
  add_both(t, "solver.kepler_grad", [](Maker& m, auto n) {
    const auto anomalies = m.f64({n / 10}, {0, 6}), one = kr::dscalar();
    const auto root = kr::find_root([&](V x) { return x - 0.6 * kr::sin(x) - one; }, one);
    return with_grad(kr::sum(kr::vectorize(root, {{one, anomalies}})), {anomalies});
  });
  add_both(t, "solver.fixed_point", [](Maker& m, auto n) {
    const auto b = m.f64({n / 10});
    return kr::fixed_point([&](V x) { return kr::tanh(0.5 * kr::roll(x, 1) + b); }, b);
  });
  add_both(t, "solver.conjugate_gradient", [](Maker& m, auto n) {
    return kr::conjugate_gradient([](V x) { return 2.1 * x - kr::roll(x, 1) - kr::roll(x, -1); }, m.f64({n / 3}));
  });
  t.add("solver.lotka_volterra_grad", [](Maker& m) {
    const auto p = m.f64({4}, {0.8, 1.6}), start = m.f64({2}, {2, 4});
    const auto rates = [&](V y, V /*t*/) { return y * kr::stack({p[0] - p[1] * y[1], p[3] * y[0] - p[2]}); };
    return with_grad(kr::sum(kr::square(kr::odeint(rates, start, kr::linspace(0.0, 20.0, m.n(21))))), {p, start});
  });
  t.add("solver.oscillators", [](Maker& m) {
    const auto speeds = m.f64({m.n(2000)}), start = m.f64({m.n(2000)});
    const auto rates = [&](V y, V /*t*/) { return speeds + kr::sin(kr::roll(y, 1) - y); };
    return kr::odeint(rates, start, kr::linspace(0.0, 5.0, 11));
  });
}

}  // namespace

void add_library(Table& t) {
  add_special(t);
  add_arrays(t);
  add_transforms(t);
  add_distributions(t);
  add_windows(t);
  add_solvers(t);
}
