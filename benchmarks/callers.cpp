// kroton-bench-callers: the calls a second of one inference function, from one thread and from two at once.

#include <fmt/format.h>
#include <kroton/kroton.h>
#include <kroton/nn.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <future>

#include "timing.h"

namespace kroton::bench {
namespace {

double calls_per_second(const Function& function, const Tensor& argument, int threads) {
  const auto call_for_a_while = [&] {
    Outputs outputs;
    const auto call = [&] { function.into(outputs, argument); };
    mean_seconds_per_call(call, 0.05);
    return 1 / mean_seconds_per_call(call, 0.3);
  };
  std::vector<std::future<double>> rates(threads);
  for (std::future<double>& rate : rates) rate = std::async(std::launch::async, call_for_a_while);
  double total = 0;
  for (std::future<double>& rate : rates) total += rate.get();
  return total;
}

/// The median of five rounds.
void measure(int batch, int width) {
  nn::Initializer init(1);
  const nn::Sequential model{nn::Linear(init, width, width), nn::relu, nn::Linear(init, width, 10)};
  const Variable x = fmatrix("x");
  const Function infer = function({x}, softmax(model(x)));
  const Tensor argument = Tensor::ones({batch, width}, DType::Float32);
  std::array<std::pair<double, double>, 5> rounds;
  for (auto& [one, two] : rounds) {
    one = calls_per_second(infer, argument, 1);
    two = calls_per_second(infer, argument, 2);
  }
  std::ranges::sort(rounds, {}, [](const auto& round) { return round.second / round.first; });
  const auto [one, two] = rounds[2];
  fmt::print("{:5} {:6} {:12.0f} {:12.0f} {:6.2f}\n", batch, width, one, two, two / one);
}

}  // namespace
}  // namespace kroton::bench

int main() try {
  fmt::print("batch  width   one thread  two threads  ratio\n");
  for (const auto& [batch, width] : {std::pair{1, 8}, {1, 64}, {8, 64}, {64, 256}})
    kroton::bench::measure(batch, width);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "kroton-bench-callers: %s\n", error.what());
  return 1;
}
