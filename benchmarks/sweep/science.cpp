// Jobs from statistics and control, in the order of science.py. The statistical models follow posteriordb's.

#include <array>

#include "sweep.h"

namespace {

using kr::newaxis;
using kr::none;
using kr::slice;
using V = kr::Variable;
using List = std::vector<V>;
using Map = std::function<V(const V&)>;

constexpr kr::DType int64 = kr::DType::Int64;
constexpr kr::DType float64 = kr::DType::Float64;
constexpr Range small{-0.1, 0.1};

V reals(const std::vector<double>& values) { return kr::constant(kr::Tensor(values)); }

V rk4(const Map& f, const V& x, double h) {
  const V a = f(x), b = f(x + h / 2 * a), c = f(x + h / 2 * b), d = f(x + h * c);
  return x + h / 6 * (a + 2 * b + 2 * c + d);
}

// Log densities of unconstrained parameters `q`, without their constants.

V normal(const V& x, const V& mean, const V& spread) {
  return -0.5 * kr::square((x - mean) / spread) - kr::log(spread);
}
// The logarithm of the sigmoid's slope.
V log_slope(const V& u) { return -kr::softplus(u) - kr::softplus(-u); }

// The values and gradients at 50 points, each of which depends on the one before, as in a sampler.
Graph climb(const Map& density, const V& start) {
  const auto step = [&](const kr::ScanStep& at) {
    const V q = at.states[0], value = density(q), slope = kr::grad(value, q);
    return kr::StepResults{.next = q + 1e-6 * slope, .collect = {value, slope}};
  };
  const auto path = kr::scan({.states = {start}, .steps = 50}, step);
  return List{path.collected[0], path.collected[1]};
}

// A logistic regression with five groups of effects. `q` has the 80 effects, 5 slopes and the groups' 5 spreads.
Graph glm(Maker& m) {
  static constexpr std::array levels{4, 4, 16, 51, 5};
  const std::int64_t n = m.n(11'566);
  const auto below = [&](double count) { return m.data({n}, {0, count}, int64); };
  const V y = kr::cast(below(2), float64), a = m.data({n}), b = m.data({n}), c = m.data({n});
  List groups;
  for (const int count : levels) groups.push_back(below(count));
  const auto density = [&](const V& q) {
    const V beta = q[slice(80, 85)], u = q[slice(85, 90)], spreads = 100 * kr::sigmoid(u);
    V eta = beta[0] + beta[1] * a + beta[2] * b + beta[3] * c + beta[4] * a * b;
    V prior = kr::sum(log_slope(u)) + kr::sum(normal(beta, 0.0, 100.0));
    for (int i = 0, at = 0; i < std::ssize(levels); at += levels[i++]) {
      const V effects = q[slice(at, at + levels[i])];
      eta += effects[groups[i]];
      prior += kr::sum(normal(effects, 0.0, spreads[i]));
    }
    return prior + kr::sum(y * eta - kr::softplus(eta));
  };
  return climb(density, m.fixed({90}, {-0.5, 0.5}));
}

// Regression with a Gaussian process. `q` has the logarithms of its length, its height and the noise.
Graph gp(Maker& m, std::int64_t n, bool climbs) {
  const V x = m.data({n}, {-10, 10}), y = m.data({n}), start = m.fixed({3}, {0, 0.5});
  const auto density = [&](const V& q) {
    const V p = kr::exp(q), kernel = p[1] * p[1] * kr::exp(-0.5 * kr::square((x(slice(), newaxis) - x) / p[0]));
    const V lower = kr::cholesky(kernel + p[2] * kr::eye(n)), z = kr::solve_triangular(lower, y, {.lower = true});
    const V prior = 25 * q[0] - 4 * p[0] + q[1] + q[2] + normal(p[1], 0.0, 2.0) + normal(p[2], 0.0, 1.0);
    return prior - 0.5 * kr::dot(z, z) - kr::sum(kr::log(kr::diagonal(lower)));
  };
  return climbs ? climb(density, start) : with_grad(density(start), start);
}

// Predators and prey, by ten steps a year. `q` scales 4 rates, the 2 first counts and 2 errors.
Graph lotka_volterra(Maker& m) {
  const std::int64_t years = m.n(20);
  const V log_counts = m.data({years, 2}, {2, 4});
  const auto density = [&](const V& q) {
    const V p = kr::exp(q) * reals({0.5, 0.03, 0.8, 0.03, 30, 5, 0.5, 0.5});
    const Map rate = [&](const V& z) { return kr::stack({(p[0] - p[1] * z[1]) * z[0], (p[3] * z[0] - p[2]) * z[1]}); };
    const auto step = [&](const kr::ScanStep& at) { return kr::StepResults{.next = rk4(rate, at.states[0], 0.1)}; };
    const auto year = [&](const kr::ScanStep& at) {
      return kr::StepResults{.next = kr::scan({.states = {at.states[0]}, .steps = 10}, step).last[0]};
    };
    const V counts = kr::scan({.states = {p[slice(4, 6)]}, .steps = years}, year).states[0];
    return kr::sum(normal(q, 0.0, 1.0)) + kr::sum(normal(log_counts, kr::log(counts), p[slice(6, 8)]));
  };
  return climb(density, m.fixed({8}, small));
}

// The forward algorithm for two hidden states. `q` has the transitions' 2 logits, and 2 steps of the ordered means.
Graph hmm(Maker& m) {
  const V y = m.data({m.n(100)}, {1, 8});
  const auto density = [&](const V& q) {
    const V p = kr::sigmoid(q[slice(0, 2)]), moves = kr::log(kr::stack({p, 1 - p}, {.axis = 1}));
    const V means = kr::cumsum(kr::exp(q[slice(2, 4)])), emitted = normal(y(slice(), newaxis), means, 1.0);
    const auto step = [&](const V& so_far, const V& row) {
      return kr::logsumexp(so_far(slice(), newaxis) + moves, {.axis = 0}) + row;
    };
    const V prior = kr::sum(log_slope(q[slice(0, 2)]) + q[slice(2, 4)] + normal(means, reals({3, 10}), 1.0));
    return prior + kr::logsumexp(kr::foldl(step, emitted[slice(1, none)], emitted[0]));
  };
  return climb(density, m.fixed({4}, {0.5, 1.5}));
}

// Filters and optimal control.

// The rates of a quadrotor's position, angles, velocity and spin, under four controls.
V quadrotor(const V& x, const V& u) {
  const V sr = kr::sin(x[3]), cr = kr::cos(x[3]), sp = kr::sin(x[4]), cp = kr::cos(x[4]);
  const V sy = kr::sin(x[5]), cy = kr::cos(x[5]), thrust = 9.81 + u[0], turn = sr * x[10] + cr * x[11];
  return kr::stack({x[6], x[7], x[8], x[9] + turn * sp / cp, cr * x[10] - sr * x[11], turn / cp,
                    thrust * (cr * sp * cy + sr * sy) - 0.1 * x[6], thrust * (cr * sp * sy - sr * cy) - 0.1 * x[7],
                    thrust * cr * cp - 9.81 - 0.1 * x[8], u[1] - 0.8 * x[10] * x[11], u[2] + 0.7 * x[9] * x[11],
                    u[3] + 0.1 * x[9] * x[10]});
}

V fly(const V& x, const V& u) {
  return rk4([&](const V& state) { return quadrotor(state, u); }, x, 0.02);
}

// A function's value and its Jacobian.
using Linearised = std::function<std::pair<V, V>(const V&)>;

// The log likelihood of `ys`. `q` has the logarithms of the n states' variances, and then of the measurements'.
V filter(const V& q, const V& ys, int n, const Linearised& move, const Linearised& measure) {
  const V process_noise = kr::diag(kr::exp(q[slice(0, n)])), sensor_noise = kr::diag(kr::exp(q[slice(n, none)]));
  const auto step = [&](const kr::ScanStep& at) {
    const auto [x, f] = move(at.states[0]);
    const auto [y, h] = measure(x);
    const V p = kr::dot(kr::dot(f, at.states[1]), kr::transpose(f)) + process_noise, hp = kr::dot(h, p);
    const V l = kr::cholesky(kr::dot(hp, kr::transpose(h)) + sensor_noise),
            surprise = (at.slices[0] - y)(slice(), newaxis);
    const V both = kr::solve_triangular(l, kr::concatenate({hp, surprise}, {.axis = 1}), {.lower = true});
    const V w = both(slice(), slice(0, n)), e = both(slice(), n), next = p - kr::dot(kr::transpose(w), w);
    const V total = at.states[2] - 0.5 * kr::dot(e, e) - kr::sum(kr::log(kr::diagonal(l)));
    return kr::StepResults{.next = {x + kr::dot(e, w), (next + kr::transpose(next)) / 2, total}};
  };
  return kr::scan({.sequences = {ys}, .states = {kr::zeros({n}), kr::eye(n), 0.0}}, step).last[2];
}

// Workaround: with elimination by hand it took 0.10 ms instead of 0.84; its gradient, 0.36 instead of 2.2.
Graph kalman(Maker& m, bool has_grad) {
  const V f = m.data({6, 6}, {-0.6, 0.6}), h = m.data({6, 6}), ys = m.data({m.n(500), 6}), q = m.fixed({12}, small);
  const auto linear = [](const V& a) { return [a](const V& x) { return std::pair{kr::dot(a, x), a}; }; };
  const V value = filter(q, ys, 6, linear(f), linear(h));
  return has_grad ? with_grad(value, q) : value;
}

// Workaround: with elimination by hand, 500 steps took 0.53 ms instead of 1.5; their gradient, 5.2 instead of 5.6.
Graph ekf(Maker& m, bool has_grad) {
  const V ys = m.data({m.n(250), 6}, small), q = m.fixed({18}, {-4.5, -3});
  const auto linearised = [](const Map& f) {
    return [f](const V& x) {
      const V y = f(x);
      return std::pair{y, kr::jacobian(y, x)};
    };
  };
  const Map move = [](const V& x) { return fly(x, kr::zeros({4})); };
  const Map measure = [](const V& x) { return kr::concatenate({x[slice(0, 3)], kr::sin(x[slice(3, 6)])}); };
  const V value = filter(q, ys, 12, linearised(move), linearised(measure));
  return has_grad ? with_grad(value, q) : value;
}

// Multiple shooting: a stage is 12 states and 4 controls. There are eight horizons of 64 stages.
V shoot(const V& stage) { return fly(stage[slice(0, 12)], stage[slice(12, 16)]); }

// Workaround: in scalars, with one `grad` a row, 64 stages took 7.1 us instead of 40.
Graph shooting_jacobian(Maker& m) {
  const V stages = m.fixed({m.n(512), 16}, {-0.5, 0.5}), z = kr::input({float64, {16}});
  return kr::vectorize(kr::jacobian(shoot(z), z), {{z, stages}});
}

// Workaround: in scalars, with one `grad` a row, 64 stages took 18 us instead of 97.
Graph shooting_hessian(Maker& m) {
  const V stages = m.fixed({m.n(512), 16}, {-0.5, 0.5}), multipliers = m.fixed({m.n(512), 12});
  const V z = kr::input({float64, {16}}), multiplier = kr::input({float64, {12}});
  const V lagrangian = kr::dot(z, z) + kr::dot(multiplier, shoot(z));
  return kr::vectorize(kr::hessian(lagrangian, z), {{z, stages}, {multiplier, multipliers}});
}

// The same problem as one vector: each stage's states and controls in turn, and then the last states.
V defects(const V& z, std::int64_t count) {
  const V stage = kr::input({float64, {16}}), stages = kr::reshape(z[slice(0, 16 * count)], {count, 16});
  const V next = kr::concatenate({stages(slice(1, none), slice(0, 12)), z(newaxis, slice(16 * count, none))});
  return kr::vectorize(shoot(stage), {{stage, stages}}) - next;
}

Graph whole_jacobian(Maker& m) {
  const V z = m.fixed({16 * m.n(64) + 12}, {-0.5, 0.5});
  return kr::sparse_jacobian(defects(z, m.n(64)), z).values;
}

Graph whole_hessian(Maker& m) {
  const V z = m.fixed({16 * m.n(64) + 12}, {-0.5, 0.5}), multipliers = m.fixed({m.n(64), 12});
  return kr::sparse_hessian(kr::sum(kr::square(z[slice(0, -12)])) + kr::sum(multipliers * defects(z, m.n(64))), z)
      .values;
}

// A matrix and a vector.

Graph triangular_vector(Maker& m) {
  const V a = m.regular({m.n(1000), m.n(1000)}), b = m.f64({m.n(1000)});
  return kr::solve_triangular(a, b, {.lower = true});
}

// The matrix joins each point of a square grid to itself and its neighbours.
Graph sparse_product(Maker& m) {
  const std::int64_t side = m.n(300), n = side * side;
  std::vector<std::int64_t> rows, columns;
  for (std::int64_t row = 0; row < n; ++row) {
    for (const std::int64_t column : {row - side, row - 1, row, row + 1, row + side}) {
      rows.push_back(row);
      columns.push_back((column + n) % n);
    }
  }
  const V i = kr::constant(kr::Tensor(rows)), j = kr::constant(kr::Tensor(columns));
  const V entries = m.data({5 * n}), x = m.fixed({n});
  return kr::inc_subtensor(kr::zeros_like(x)[i], entries * x[j]);
}

// The same matrix in compressed rows, times a vector or `width` columns.
Graph compressed_product(Maker& m, std::int64_t width) {
  const std::int64_t side = m.n(300), n = side * side;
  std::vector<std::int32_t> starts{0}, columns;
  for (std::int64_t row = 0; row < n; ++row) {
    for (const std::int64_t column : {row - side, row - 1, row, row + 1, row + side})
      columns.push_back(static_cast<std::int32_t>((column + n) % n));
    starts.push_back(static_cast<std::int32_t>(columns.size()));
  }
  const kr::SparseMatrix a{kr::constant(kr::Tensor(starts)), kr::constant(kr::Tensor(columns)), m.data({5 * n}), n};
  return kr::dot(a, width == 1 ? m.fixed({n}) : m.fixed({n, width}));
}

}  // namespace

void add_science(Table& t) {
  t.add("science.glm_grad_x50", glm);
  t.add("science.gp_11_grad_x50", [](Maker& m) { return gp(m, m.n(11), true); });
  t.add("science.gp_100_grad", [](Maker& m) { return gp(m, m.n(100), false); });
  t.add("science.gp_500_grad", [](Maker& m) { return gp(m, m.n(500), false); });
  t.add("science.lotka_volterra_grad_x50", lotka_volterra);
  t.add("science.hmm_grad_x50", hmm);
  t.add("science.kalman", [](Maker& m) { return kalman(m, false); });
  t.add("science.kalman_grad", [](Maker& m) { return kalman(m, true); });
  t.add("science.ekf", [](Maker& m) { return ekf(m, false); });
  t.add("science.ekf_grad", [](Maker& m) { return ekf(m, true); });
  t.add("science.shooting_jacobian", shooting_jacobian);
  t.add("science.shooting_hessian", shooting_hessian);
  t.add("science.triangular_vector", triangular_vector);
  t.add("science.sparse_product", sparse_product);
  t.add("sparse.shooting_jacobian", whole_jacobian);
  t.add("sparse.shooting_hessian", whole_hessian);
  t.add("sparse.times_vector", [](Maker& m) { return compressed_product(m, 1); });
  t.add("sparse.times_16_columns", [](Maker& m) { return compressed_product(m, 16); });
}
