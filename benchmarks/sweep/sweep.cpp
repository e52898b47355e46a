// sweep [--scale S] [--dump] [NAME...]: times programs, or groups of them, and prints a line of JSON for each.

#include "sweep.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <iostream>
#include <string_view>

namespace {

double now() { return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count(); }

// In [0, 1).
double noise(std::uint32_t position, std::uint32_t seed) {
  std::uint32_t h = position + (seed + 1) * 0x9E3779B9U;
  h = (h ^ (h >> 16)) * 0x85EBCA6BU;
  h = (h ^ (h >> 13)) * 0xC2B2AE35U;
  return (h ^ (h >> 16)) * 0x1p-32;
}

template <bool Symmetric>
void near_identity(kr::Tensor& matrices) {
  const std::int64_t n = matrices.shape()[matrices.ndim() - 1];
  const std::vector<double> old = matrices.to_vector<double>();
  const auto elements = matrices.data<double>();
  for (std::int64_t at = 0; at < matrices.size(); ++at) {
    const std::int64_t row = at / n % n, column = at % n, mirror = at + (column - row) * (n - 1);
    const double value = Symmetric ? (old[at] + old[mirror]) / 2 : old[at];
    elements[at] = value / (2 * std::sqrt(static_cast<double>(n))) + (row == column ? 1 : 0);
  }
}

struct Checks {
  double check = 0;
  // Each output's direction along a fixed noise. Unlike `check`, it sees signs and order.
  double probe = 0;

  void add(const kr::Tensor& output) {
    double along = 0, squares = 0;
    std::uint32_t position = 0;
    for (const double value : output.to_vector<double>()) {
      check += std::abs(value);
      along += value * (2 * noise(position++, 1000) - 1);
      squares += value * value;
    }
    if (squares > 0) probe += along / std::sqrt(squares);
  }
};

// The median over batches of about 15 ms that take 0.15 s together, after 0.05 s of warm-up.
double seconds_per_step(const std::function<void()>& step) {
  int count = 0;
  for (const double start = now(); now() - start < 0.05; ++count) step();
  count = std::max(1, count * 3 / 10);
  std::vector<double> batches;
  for (const double start = now(); now() - start < (batches.size() < 3 ? 0.3 : 0.15);) {
    const double before = now();
    for (int i = 0; i < count; ++i) step();
    batches.push_back((now() - before) / count);
  }
  std::ranges::sort(batches);
  return batches[batches.size() / 2];
}

struct Call {
  std::vector<kr::Tensor> tensors;
  std::vector<kr::Argument> arguments{tensors.begin(), tensors.end()};
  kr::Outputs outputs{};
};

void measure(const Program& program, double scale, bool dump) {
  // A step in the group "free" is one call for each of these shares of the changing extent.
  constexpr std::array later_shares{0.61, 0.83, 0.37, 0.94, 0.52};
  std::vector<Call> calls;
  calls.reserve(later_shares.size() + 1);
  if (program.name.starts_with("free.")) {
    for (const double share : later_shares) {
      Maker maker(scale, share);
      program.build(maker);
      calls.push_back({std::move(maker.arguments)});
    }
  }

  const double start = now();
  Maker maker(scale, 1);
  const Graph graph = program.build(maker);
  calls.push_back({std::move(maker.arguments)});
  const kr::Function f = kr::function(maker.inputs, graph.outputs,
                                      {.updates = graph.updates, .name = program.name, .outputs_on_device = true});
  const auto step = [&] {
    for (Call& call : calls) f.call_into(call.outputs, call.arguments);
  };
  step();
  const double first = now() - start - maker.seconds;

  step();  // The second result shows the first updates.
  Checks checks;
  for (const Call& call : calls) {
    for (const kr::Tensor& output : call.outputs) checks.add(output);
  }
  if (dump) std::cerr << kr::debugprint(f) << '\n' << f.assembly() << '\n';
  std::printf(R"({"name": "%s", "first_ms": %.2f, "step_us": %.4f, "check": %.12g, "probe": %.12g})"
              "\n",
              program.name.c_str(), first * 1e3, seconds_per_step(step) * 1e6, checks.check, checks.probe);
  std::fflush(stdout);
}

bool is_named(const Program& program, const std::string& name) {
  return program.name == name || program.name.starts_with(name + ".");
}

}  // namespace

std::int64_t Maker::n(std::int64_t extent) const {
  return std::max<std::int64_t>(1, std::llround(static_cast<double>(extent) * scale_));
}

std::int64_t Maker::changing(std::int64_t extent) const {
  return std::max<std::int64_t>(1, std::llround(static_cast<double>(n(extent)) * share_));
}

kr::Variable Maker::f32(const kr::Shape& shape, Range range) {
  return argument(values(shape, range, kr::DType::Float32));
}

kr::Variable Maker::f64(const kr::Shape& shape, Range range) {
  return argument(values(shape, range, kr::DType::Float64));
}

kr::Variable Maker::ints(const kr::Shape& shape, std::int64_t count, kr::DType dtype) {
  return argument(values(shape, {0, static_cast<double>(count)}, dtype));
}

kr::Variable Maker::regular(const kr::Shape& shape, kr::DType dtype) {
  return argument(values(shape, {}, dtype, near_identity<false>));
}

kr::Variable Maker::definite(const kr::Shape& shape, kr::DType dtype) {
  return argument(values(shape, {}, dtype, near_identity<true>));
}

kr::Shared Maker::parameter(const kr::Shape& shape, Range range) {
  const std::string name = "p" + std::to_string(made_);
  return kr::shared(values(shape, range, kr::DType::Float32), name);
}

kr::Variable Maker::fixed(const kr::Shape& shape, Range range) {
  return argument(values(shape, range, kr::DType::Float64), true);
}

kr::Variable Maker::data(const kr::Shape& shape, Range range, kr::DType dtype) {
  return kr::constant(values(shape, range, dtype));
}

kr::Tensor Maker::values(const kr::Shape& shape, Range range, kr::DType dtype, Change change) {
  const double start = now();
  kr::Tensor result = kr::Tensor::empty(shape);
  std::uint32_t position = 0;
  for (double& element : result.data<double>()) {
    element = range.low + (range.high - range.low) * noise(position++, made_);
  }
  ++made_;
  if (change != nullptr) change(result);
  result = result.astype(dtype);
  seconds += now() - start;
  return result;
}

kr::Variable Maker::argument(kr::Tensor value, bool is_fixed) {
  std::vector<std::int64_t> extents(value.ndim(), kr::unknown);
  if (is_fixed) std::ranges::copy(value.shape(), extents.begin());
  const kr::Variable input = kr::input({value.dtype(), extents}, "a" + std::to_string(inputs.size()));
  inputs.push_back(input);
  const double start = now();
  arguments.push_back(value.device() == kr::config().device ? std::move(value) : value.to(kr::config().device));
  seconds += now() - start;
  return input;
}

Graph with_grad(const kr::Variable& y, const kr::Variables& wrt) {
  if (y.ndim() > 0) return kr::grad(kr::sum(kr::square(y)) / 2, wrt);
  std::vector<kr::Variable> outputs = kr::grad(y, wrt);
  outputs.insert(outputs.begin(), y);
  return outputs;
}

int main(int argc, char** argv) {
  const std::vector<Program> programs = all_programs();
  double scale = 1;
  bool dump = false;
  std::vector<std::string> names;
  for (int i = 1; i < argc; ++i) {
    const std::string word = argv[i];
    if (word == "--scale" && i + 1 < argc && (scale = std::strtod(argv[++i], nullptr)) > 0) continue;
    if (word == "--dump") {
      dump = true;
    } else if (std::ranges::any_of(programs, [&](const Program& program) { return is_named(program, word); })) {
      names.push_back(word);
    } else {
      std::cerr << "usage: sweep [--scale S] [--dump] [NAME...]\nA name is one of these, or its part before the dot:\n";
      for (const Program& program : programs) std::cerr << "  " << program.name << '\n';
      return word == "--help" ? 0 : 2;
    }
  }

  kr::config().cache = false;
  const auto x = kr::dvector("x");
  kr::function({x}, kr::sum(x * x))(kr::array({1.0, 2.0}));  // Pays for one-time set-up.

  int status = 0;
  for (const Program& program : programs) {
    const auto is_wanted = [&](const std::string& name) { return is_named(program, name); };
    if (!names.empty() && std::ranges::none_of(names, is_wanted)) continue;
    try {
      measure(program, scale, dump);
    } catch (const std::exception& error) {
      std::cerr << program.name << " failed: " << error.what() << '\n';
      status = 1;
    }
  }
  return status;
}
