#include "workloads.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <span>
#include <stdexcept>

#include "noise.h"

namespace kroton::bench {
namespace {

constexpr DType f32 = DType::Float32;
constexpr DType f64 = DType::Float64;

/// The weights and biases of two dense layers.
Arrays two_layers(int inputs, int hidden, int outputs, double scale) {
  return {{"w1", noise({inputs, hidden}, 1, scale, f32)},
          {"b1", noise({hidden}, 2, scale, f32)},
          {"w2", noise({hidden, outputs}, 3, scale, f32)},
          {"b2", noise({outputs}, 4, scale, f32)}};
}

/// One term in two variables; the other sizes chain more.
Workload rosenbrock(Size size) {
  const int terms = pick(size, 1, 2, 10);
  const auto loss = [terms](const Symbols& p, const Symbols&) {
    const Variable& x = p.at("x");
    const auto term = [&](int i) { return pow(1 - x[i], 2) + 100 * pow(x[i + 1] - pow(x[i], 2), 2); };
    Variable total = term(0);
    for (int i = 1; i < terms; ++i) total += term(i);
    return total;
  };
  return {
      .params = {{"x", Tensor::full({terms + 1}, 2.0)}}, .data = {}, .loss = loss, .rate = 0.001, .work = 1.0 * terms};
}

/// Negative log density of a varying-intercept, varying-slope regression.
Workload hierarchical(Size size) {
  const int rows = pick(size, 919, 1013, 9190), groups = pick(size, 85, 97, 850);
  const auto normal = [](const Variable& value, const Variable& mean, const Variable& log_sd) {
    return sum(0.5 * pow((value - mean) * exp(-log_sd), 2) + log_sd);
  };
  const auto loss = [normal](const Symbols& p, const Symbols& d) {
    const Variable& top = p.at("top");
    const Variable fit = p.at("a")[d.at("group")] + p.at("b")[d.at("group")] * d.at("x");
    const Variable priors = normal(p.at("a"), top[0], top[1]) + normal(p.at("b"), top[2], top[3]);
    return normal(d.at("y"), fit, top[4]) + priors + 0.5 * sum(pow(top, 2));
  };
  return {
      .params = {{"top", noise({5}, 1, 0.1, f64)},
                 {"a", noise({groups}, 2, 1, f64)},
                 {"b", noise({groups}, 3, 1, f64)}},
      .data = {{"group", labels(rows, groups, 4)}, {"x", noise({rows}, 5, 1, f64)}, {"y", noise({rows}, 6, 2, f64)}},
      .loss = loss,
      .rate = 1e-6,
      .work = 1.0 * rows,
      .batch_axes = {{"group", 0}, {"x", 0}, {"y", 0}}};
}

/// Fit gravity and damping through 1000 Runge-Kutta steps.
Workload pendulum(Size size) {
  const int steps = pick(size, 1000, 997, 10'000);
  const auto loss = [steps](const Symbols& p, const Symbols& d) {
    const Variable gravity = p.at("k")[0];
    const Variable damping = p.at("k")[1];
    const double h = 0.01;
    const auto pull = [&](const Variable& angle, const Variable& speed) {
      return -gravity * sin(angle) - damping * speed;
    };
    const auto step = [&](const ScanStep& at) {
      const Variable &q = at.states[0], &v = at.states[1], &error = at.states[2];
      const Variable a1 = pull(q, v);
      const Variable v2 = v + h / 2 * a1;
      const Variable a2 = pull(q + h / 2 * v, v2);
      const Variable v3 = v + h / 2 * a2;
      const Variable a3 = pull(q + h / 2 * v2, v3);
      const Variable v4 = v + h * a3;
      const Variable a4 = pull(q + h * v3, v4);
      const Variable angle = q + h / 6 * (v + 2 * v2 + 2 * v3 + v4);
      return StepResults{
          .next = {angle, v + h / 6 * (a1 + 2 * a2 + 2 * a3 + a4), error + pow(angle - at.slices[0], 2)}};
    };
    const Variable& start = d.at("start");
    return scan({.sequences = {d.at("targets")}, .states = {start[0], start[1], start[2]}}, step).last[2] / steps;
  };
  return {.params = {{"k", array({9.8, 0.2})}},
          .data = {{"start", array({1.0, 0.0, 0.0})}, {"targets", noise({steps}, 1, 1, f64)}},
          .loss = loss,
          .rate = 0.001,
          .work = 1.0 * steps,
          .batch_axes = {{"targets", 0}}};
}

/// The 32-64-32 softsign letter classifier, 200 samples a step.
Workload letters(Size size) {
  const int batch = pick(size, 200, 197, 2000), ends = pick(size, 32, 31, 32), width = pick(size, 64, 67, 64);
  const auto softsign = [](const Variable& x) { return x / (1 + abs(x)); };
  const auto loss = [softsign](const Symbols& p, const Symbols& d) {
    const Variable hidden = softsign(dot(d.at("x"), p.at("w1")) + p.at("b1"));
    return mean(pow(softsign(dot(hidden, p.at("w2")) + p.at("b2")) - d.at("y"), 2));
  };
  return {.params = two_layers(ends, width, ends, 0.2),
          .data = {{"x", signs({batch, ends}, 5)}, {"y", signs({batch, ends}, 6)}},
          .loss = loss,
          .rate = 0.5,
          .work = 1.0 * batch * ends * width,
          .batch_axes = {{"x", 0}, {"y", 0}}};
}

/// Logistic regression on 400 rows of 784 features, written the naive way.
Workload logistic(Size size) {
  const int rows = pick(size, 400, 397, 4000), features = pick(size, 784, 781, 784);
  const auto loss = [](const Symbols& p, const Symbols& d) {
    const Variable prob = 1 / (1 + exp(-dot(d.at("x"), p.at("w")) - p.at("b")));
    const Variable entropy = -d.at("y") * log(prob) - (1 - d.at("y")) * log(1 - prob);
    return mean(entropy) + 0.01 * sum(pow(p.at("w"), 2));
  };
  return {.params = {{"w", noise({features}, 1, 0.05, f64)}, {"b", 0.0}},
          .data = {{"x", noise({rows, features}, 2, 1, f64)}, {"y", labels(rows, 2, 3).astype(f64)}},
          .loss = loss,
          .rate = 0.1,
          .work = 1.0 * rows * features,
          .batch_axes = {{"x", 0}, {"y", 0}}};
}

/// 2a + b^10 over a million elements; the result is the whole array.
Workload formula(Size size) {
  const int count = pick(size, 1'000'000, 1'000'003, 10'000'000);
  return {.params = {},
          .data = {{"a", noise({count}, 1, 1, f64)}, {"b", noise({count}, 2, 1, f64)}},
          .loss = [](const Symbols&, const Symbols& d) { return 2 * d.at("a") + pow(d.at("b"), 10); },
          .work = 1.0 * count,
          .batch_axes = {{"a", 0}, {"b", 0}}};
}

/// Negative log likelihood of 200,000 points under eight Gaussians.
Workload mixture(Size size) {
  const int points = pick(size, 200'000, 199'999, 2'000'000), parts = pick(size, 8, 7, 8);
  const auto loss = [](const Symbols& p, const Symbols& d) {
    const Variable z = (d.at("x")(slice(), newaxis) - p.at("mean")) * exp(-p.at("log_sd"));
    const Variable weight = p.at("logit") - logsumexp(p.at("logit"), {.axis = 0});
    return -mean(logsumexp(weight - p.at("log_sd") - 0.5 * pow(z, 2), {.axis = 1}));
  };
  return {.params = {{"mean", noise({parts}, 1, 3, f64)},
                     {"log_sd", noise({parts}, 2, 0.5, f64)},
                     {"logit", noise({parts}, 3, 1, f64)}},
          .data = {{"x", noise({points}, 4, 4, f64)}},
          .loss = loss,
          .rate = 0.01,
          .work = 1.0 * points * parts,
          .batch_axes = {{"x", 0}}};
}

/// A 784-500-10 tanh classifier, 60 samples a step.
Workload mlp(Size size) {
  const int batch = pick(size, 60, 61, 600), inputs = pick(size, 784, 787, 784);
  const int hidden = pick(size, 500, 499, 500), classes = pick(size, 10, 11, 10);
  const auto loss = [batch](const Symbols& p, const Symbols& d) {
    const Variable logits = dot(tanh(dot(d.at("x"), p.at("w1")) + p.at("b1")), p.at("w2")) + p.at("b2");
    return -sum(d.at("y") * log_softmax(logits)) / batch;
  };
  return {.params = two_layers(inputs, hidden, classes, 0.05),
          .data = {{"x", noise({batch, inputs}, 5, 1, f32)}, {"y", one_hot(batch, classes, 6)}},
          .loss = loss,
          .rate = 0.01,
          .work = 1.0 * batch * hidden * (2 * inputs + 3 * classes),
          .batch_axes = {{"x", 0}, {"y", 0}}};
}

/// A peephole LSTM: 50 steps, batch 16, 32 inputs, 64 cells, trained through time.
Workload lstm(Size size) {
  const int steps = pick(size, 50, 47, 50), batch = pick(size, 16, 17, 160);
  const int inputs = pick(size, 32, 31, 32), cells = pick(size, 64, 61, 64);
  const auto loss = [cells](const Symbols& p, const Symbols& d) {
    const auto step = [&](const ScanStep& at) {
      const Variable &h = at.states[0], &c = at.states[1], &peep = p.at("peep");
      const Variable gates = dot(at.slices[0], p.at("wx")) + dot(h, p.at("wh")) + p.at("b");
      const auto gate = [&](int i) { return gates(slice(), slice(i * cells, (i + 1) * cells)); };
      const Variable keep = sigmoid(gate(0) + peep[0] * c);
      const Variable take = sigmoid(gate(1) + peep[1] * c);
      const Variable cell = keep * c + take * tanh(gate(2));
      return StepResults{.next = {sigmoid(gate(3) + peep[2] * cell) * tanh(cell), cell}};
    };
    const ScanResults run = scan({.sequences = {d.at("x")}, .states = {d.at("zero"), d.at("zero")}}, step);
    return mean(pow(run.last[0] - d.at("y"), 2));
  };
  return {.params = {{"wx", noise({inputs, 4 * cells}, 1, 0.2, f32)},
                     {"wh", noise({cells, 4 * cells}, 2, 0.2, f32)},
                     {"b", noise({4 * cells}, 3, 0.2, f32)},
                     {"peep", noise({3, cells}, 4, 0.2, f32)}},
          .data = {{"x", noise({steps, batch, inputs}, 5, 1, f32)},
                   {"y", noise({batch, cells}, 6, 1, f32)},
                   {"zero", Tensor::zeros({batch, cells}, f32)}},
          .loss = loss,
          .rate = 0.5,
          .work = 1.0 * steps * batch * cells * (2 * inputs + 3 * cells),
          .batch_axes = {{"x", 1}, {"y", 0}, {"zero", 0}}};
}

/// One 1024 x 1024 x 1024 product; the result is the whole array.
Workload gemm(Size size) {
  const int rows = pick(size, 1024, 1000, 10'240), depth = pick(size, 1024, 1023, 1024);
  const int columns = pick(size, 1024, 513, 1024);
  return {.params = {},
          .data = {{"a", noise({rows, depth}, 1, 1, f32)}, {"b", noise({depth, columns}, 2, 1, f32)}},
          .loss = [](const Symbols&, const Symbols& d) { return dot(d.at("a"), d.at("b")); },
          .work = 1.0 * rows * depth * columns,
          .batch_axes = {{"a", 0}}};
}

using Maker = std::pair<const char*, Workload (*)(Size)>;

constexpr std::array makers{
    std::pair{"rosenbrock", &rosenbrock},
    std::pair{"hierarchical", &hierarchical},
    std::pair{"pendulum", &pendulum},
    std::pair{"letters", &letters},
    std::pair{"logistic", &logistic},
    std::pair{"formula", &formula},
    std::pair{"mixture", &mixture},
    std::pair{"mlp", &mlp},
    std::pair{"lstm", &lstm},
    std::pair{"gemm", &gemm},
    std::pair{"gomoku_infer", &gomoku_infer},
    std::pair{"gomoku_train", &gomoku_train},
};

constexpr std::array extra_makers{
    std::pair{"transformer", &transformer},
    std::pair{"heat", &heat},
    std::pair{"nbody", &nbody},
};

std::vector<std::string> names_of(std::span<const Maker> list) {
  std::vector<std::string> names;
  names.reserve(list.size());
  for (const auto& [name, make] : list) names.emplace_back(name);
  return names;
}

}  // namespace

std::vector<std::string> workload_names() { return names_of(makers); }
std::vector<std::string> extra_workload_names() { return names_of(extra_makers); }

Workload make_workload(const std::string& name, Size size) {
  for (const auto list : std::array<std::span<const Maker>, 2>{makers, extra_makers}) {
    for (const auto& [candidate, make] : list) {
      if (name == candidate) return make(size);
    }
  }
  throw std::invalid_argument(fmt::format("there is no workload \"{}\"; there are {}, {}", name,
                                          fmt::join(workload_names(), ", "), fmt::join(extra_workload_names(), ", ")));
}

Workload trivial_workload() {
  return {.params = {{"w", Tensor::ones({3})}},
          .data = {{"x", Tensor::ones({3})}},
          .loss = [](const Symbols& p, const Symbols& d) { return sum(p.at("w") * d.at("x")); },
          .rate = 0.1};
}

}  // namespace kroton::bench
