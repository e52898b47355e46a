#include "workloads.h"

#include <fmt/format.h>

#include <array>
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

Workload rosenbrock() {
  const auto loss = [](const Symbols& p, const Symbols&) {
    const Variable& x = p.at("x");
    return pow(1 - x[0], 2) + 100 * pow(x[1] - pow(x[0], 2), 2);
  };
  return {.params = {{"x", array({2.0, 2.0})}}, .data = {}, .loss = loss, .rate = 0.001};
}

/// Negative log density of a varying-intercept, varying-slope regression.
Workload hierarchical() {
  const auto normal = [](const Variable& value, const Variable& mean, const Variable& log_sd) {
    return sum(0.5 * pow((value - mean) * exp(-log_sd), 2) + log_sd);
  };
  const auto loss = [normal](const Symbols& p, const Symbols& d) {
    const Variable& top = p.at("top");
    const Variable fit = p.at("a")[d.at("group")] + p.at("b")[d.at("group")] * d.at("x");
    const Variable priors = normal(p.at("a"), top[0], top[1]) + normal(p.at("b"), top[2], top[3]);
    return normal(d.at("y"), fit, top[4]) + priors + 0.5 * sum(pow(top, 2));
  };
  return {.params = {{"top", noise({5}, 1, 0.1, f64)}, {"a", noise({85}, 2, 1, f64)}, {"b", noise({85}, 3, 1, f64)}},
          .data = {{"group", labels(919, 85, 4)}, {"x", noise({919}, 5, 1, f64)}, {"y", noise({919}, 6, 2, f64)}},
          .loss = loss,
          .rate = 1e-6};
}

/// Fit gravity and damping through 1000 Runge-Kutta steps.
Workload pendulum() {
  const auto loss = [](const Symbols& p, const Symbols& d) {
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
    return scan({.sequences = {d.at("targets")}, .states = {start[0], start[1], start[2]}}, step).last[2] / 1000;
  };
  return {.params = {{"k", array({9.8, 0.2})}},
          .data = {{"start", array({1.0, 0.0, 0.0})}, {"targets", noise({1000}, 1, 1, f64)}},
          .loss = loss,
          .rate = 0.001};
}

/// The 32-64-32 softsign letter classifier, 200 samples a step.
Workload letters() {
  const auto softsign = [](const Variable& x) { return x / (1 + abs(x)); };
  const auto loss = [softsign](const Symbols& p, const Symbols& d) {
    const Variable hidden = softsign(dot(d.at("x"), p.at("w1")) + p.at("b1"));
    return mean(pow(softsign(dot(hidden, p.at("w2")) + p.at("b2")) - d.at("y"), 2));
  };
  return {.params = two_layers(32, 64, 32, 0.2),
          .data = {{"x", signs({200, 32}, 5)}, {"y", signs({200, 32}, 6)}},
          .loss = loss,
          .rate = 0.5};
}

/// Logistic regression on 400 rows of 784 features, written the naive way.
Workload logistic() {
  const auto loss = [](const Symbols& p, const Symbols& d) {
    const Variable prob = 1 / (1 + exp(-dot(d.at("x"), p.at("w")) - p.at("b")));
    const Variable entropy = -d.at("y") * log(prob) - (1 - d.at("y")) * log(1 - prob);
    return mean(entropy) + 0.01 * sum(pow(p.at("w"), 2));
  };
  return {.params = {{"w", noise({784}, 1, 0.05, f64)}, {"b", 0.0}},
          .data = {{"x", noise({400, 784}, 2, 1, f64)}, {"y", labels(400, 2, 3).astype(f64)}},
          .loss = loss,
          .rate = 0.1};
}

/// 2a + b^10 over a million elements; the result is the whole array.
Workload formula() {
  return {.params = {},
          .data = {{"a", noise({1'000'000}, 1, 1, f64)}, {"b", noise({1'000'000}, 2, 1, f64)}},
          .loss = [](const Symbols&, const Symbols& d) { return 2 * d.at("a") + pow(d.at("b"), 10); }};
}

/// Negative log likelihood of 200,000 points under eight Gaussians.
Workload mixture() {
  const auto loss = [](const Symbols& p, const Symbols& d) {
    const Variable z = (d.at("x")(slice(), newaxis) - p.at("mean")) * exp(-p.at("log_sd"));
    const Variable weight = p.at("logit") - logsumexp(p.at("logit"), {.axis = 0});
    return -mean(logsumexp(weight - p.at("log_sd") - 0.5 * pow(z, 2), {.axis = 1}));
  };
  return {.params = {{"mean", noise({8}, 1, 3, f64)},
                     {"log_sd", noise({8}, 2, 0.5, f64)},
                     {"logit", noise({8}, 3, 1, f64)}},
          .data = {{"x", noise({200'000}, 4, 4, f64)}},
          .loss = loss,
          .rate = 0.01};
}

/// A 784-500-10 tanh classifier, 60 samples a step.
Workload mlp() {
  const auto loss = [](const Symbols& p, const Symbols& d) {
    const Variable logits = dot(tanh(dot(d.at("x"), p.at("w1")) + p.at("b1")), p.at("w2")) + p.at("b2");
    return -sum(d.at("y") * log_softmax(logits)) / 60;
  };
  return {.params = two_layers(784, 500, 10, 0.05),
          .data = {{"x", noise({60, 784}, 5, 1, f32)}, {"y", one_hot(60, 10, 6)}},
          .loss = loss,
          .rate = 0.01};
}

/// A peephole LSTM: 50 steps, batch 16, 32 inputs, 64 cells, trained through time.
Workload lstm() {
  const auto loss = [](const Symbols& p, const Symbols& d) {
    const auto step = [&](const ScanStep& at) {
      const Variable &h = at.states[0], &c = at.states[1], &peep = p.at("peep");
      const Variable gates = dot(at.slices[0], p.at("wx")) + dot(h, p.at("wh")) + p.at("b");
      const auto gate = [&](int first) { return gates(slice(), slice(first, first + 64)); };
      const Variable keep = sigmoid(gate(0) + peep[0] * c);
      const Variable take = sigmoid(gate(64) + peep[1] * c);
      const Variable cell = keep * c + take * tanh(gate(128));
      return StepResults{.next = {sigmoid(gate(192) + peep[2] * cell) * tanh(cell), cell}};
    };
    const ScanResults run = scan({.sequences = {d.at("x")}, .states = {d.at("zero"), d.at("zero")}}, step);
    return mean(pow(run.last[0] - d.at("y"), 2));
  };
  return {.params = {{"wx", noise({32, 256}, 1, 0.2, f32)},
                     {"wh", noise({64, 256}, 2, 0.2, f32)},
                     {"b", noise({256}, 3, 0.2, f32)},
                     {"peep", noise({3, 64}, 4, 0.2, f32)}},
          .data = {{"x", noise({50, 16, 32}, 5, 1, f32)},
                   {"y", noise({16, 64}, 6, 1, f32)},
                   {"zero", Tensor::zeros({16, 64}, f32)}},
          .loss = loss,
          .rate = 0.5};
}

/// One 1024 x 1024 x 1024 product; the result is the whole array.
Workload gemm() {
  return {.params = {},
          .data = {{"a", noise({1024, 1024}, 1, 1, f32)}, {"b", noise({1024, 1024}, 2, 1, f32)}},
          .loss = [](const Symbols&, const Symbols& d) { return dot(d.at("a"), d.at("b")); }};
}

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

}  // namespace

std::vector<std::string> workload_names() {
  std::vector<std::string> names;
  names.reserve(makers.size());
  for (const auto& [name, make] : makers) names.emplace_back(name);
  return names;
}

Workload make_workload(const std::string& name) {
  for (const auto& [candidate, make] : makers) {
    if (name == candidate) return make();
  }
  throw std::invalid_argument(
      fmt::format("there is no workload \"{}\"; there are {}", name, fmt::join(workload_names(), ", ")));
}

Workload trivial_workload() {
  return {.params = {{"w", Tensor::ones({3})}},
          .data = {{"x", Tensor::ones({3})}},
          .loss = [](const Symbols& p, const Symbols& d) { return sum(p.at("w") * d.at("x")); },
          .rate = 0.1};
}

}  // namespace kroton::bench
