// kroton-bench-derivatives: times a Jacobian and a Hessian, and prints a line of JSON for peers/derivatives.py.

#include <fmt/format.h>

#include <cstdio>
#include <nlohmann/json.hpp>

#include "timing.h"
#include "workloads.h"

namespace kroton::bench {
namespace {

using Json = nlohmann::ordered_json;

struct Timed {
  Tensor value;
  double microseconds;
};

Timed measure(const List<In>& inputs, const Variable& output, const std::vector<Tensor>& values) {
  const Function compiled = function(inputs, output);
  const std::vector<Argument> arguments(values.begin(), values.end());
  Outputs outputs;
  const auto call = [&] { compiled.call_into(outputs, arguments); };
  call();
  const double seconds = median_seconds_per_call(call);
  return {outputs[0], 1e6 * seconds};
}

/// A damped oscillation on a sloping baseline, fitted to 100,000 samples.
Json curve_fit() {
  constexpr int samples = 100'000;
  const Variable p = dvector("p");
  const Variable t = dvector("t");
  const Variable y = dvector("y");
  const Variable decay = exp(-p[1] * t);
  const Variable angle = p[2] * t + p[3];
  const Variable residuals = p[0] * decay * sin(angle) + p[4] + p[5] * t - y;
  const Variable by_phase = p[0] * decay * cos(angle);
  const Variable on_paper =
      stack({decay * sin(angle), -t * p[0] * decay * sin(angle), t * by_phase, by_phase, ones_like(t), t}, {.axis = 1});

  const Variable times = arange(samples) * (10.0 / samples);
  const std::vector<Tensor> values{array({2.0, 0.3, 5.0, 0.7, 0.1, -0.05}), times.eval(), cos(times).eval()};
  const Timed plain = measure({p, t, y}, residuals, values);
  const Timed slopes = measure({p, t, y}, jacobian(residuals, p), values);
  const Tensor error = max(abs(on_paper - slopes.value)).eval({{p, values[0]}, {t, values[1]}});
  return {{"residuals_us", plain.microseconds},
          {"jacobian_us", slopes.microseconds},
          {"jacobian_error", error.item<double>()}};
}

/// In all of the workload's parameters, which are vectors, end to end.
Json hessian_of(const Workload& workload) {
  const Variable flat = dvector("flat");
  Symbols params;
  std::vector<double> point;
  for (const auto& [name, value] : workload.params) {
    params[name] = flat[slice(std::ssize(point), std::ssize(point) + value.size())];
    point.insert(point.end(), value.data<double>().begin(), value.data<double>().end());
  }
  List<In> inputs{flat};
  std::vector<Tensor> values{point};
  Symbols data;
  for (const auto& [name, value] : workload.data) {
    inputs.emplace_back(data[name] = vector(name, value.dtype()));
    values.push_back(value);
  }
  const Timed timed = measure(inputs, hessian(workload.loss(params, data), flat), values);
  return {{"hessian_us", timed.microseconds}, {"hessian", timed.value.to_nested<double, 2>()}};
}

}  // namespace
}  // namespace kroton::bench

int main() try {
  namespace bench = kroton::bench;
  bench::Json figures = bench::curve_fit();
  figures.update(bench::hessian_of(bench::make_workload("hierarchical")));
  fmt::print("{}\n", figures.dump());
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "kroton-bench-derivatives: %s\n", error.what());
  return 1;
}
