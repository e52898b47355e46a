// kroton-bench-engine: the exported Gomoku network beside the same function in this process, on one thread.

#include <fmt/core.h>
#include <kroton/kroton.h>
#include <kroton/tensor_files.h>

#include <cstdio>

#include "gomoku/resn_header.h"
#include "gomoku_engine/evaluator.h"
#include "gomoku_engine/resn.h"
#include "timing.h"
#include "train_gomoku/network.h"

namespace {

namespace kr = kroton;
using namespace gomoku;

void compare_speeds(const std::string& weights, engine::Evaluator& exported) {
  nn::Initializer init(0);
  const Network network(init);
  std::size_t floats = 0;
  for (const kr::Named& named : network.state()) floats += named.variable.get_value().size();
  set_state(network, engine::read_resn(weights, {plane_count, block_count, floats}));
  kr::config().threads = 1;
  const kr::Function compiled = evaluation_of(network);

  const Planes planes = encode({}, Colour::Black, pass);
  const kr::Tensor board = kr::Tensor::view(planes.data(), {1, plane_count, board_size, board_size});
  kr::Outputs outputs;
  auto call_compiled = [&] { compiled.into(outputs, board); };
  auto call_exported = [&] { exported(planes); };
  for (int round = 0; round < 3; ++round) {
    const double here = kr::bench::median_seconds_a_call(call_compiled);
    const double there = kr::bench::median_seconds_a_call(call_exported);
    fmt::print("in this process {:.0f} us, exported {:.0f} us: {:.2f} times the speed\n", 1e6 * here, 1e6 * there,
               here / there);
  }
}

/// The file has "boards", and the "policy" and the "value" that another system computes for them.
void compare_outputs(const std::string& file, engine::Evaluator& exported) {
  const auto recorded = kr::load_safetensors(file).tensors;
  const std::vector<float> boards = recorded.at("boards").to_vector<float>();
  double policy_error = 0;
  double value_error = 0;
  const auto note = [](double& worst, double error) { worst = std::abs(error) <= worst ? worst : std::abs(error); };
  Planes planes{};
  for (int i = 0; (i + 1) * planes.size() <= boards.size(); ++i) {
    std::copy_n(boards.data() + i * planes.size(), planes.size(), planes.begin());
    const engine::Evaluation got = exported(planes);
    for (int point = 0; point < point_count; ++point)
      note(policy_error, got.policy[point] - recorded.at("policy").at<double>({i, point}));
    note(value_error, got.value - recorded.at("value").at<double>({i}));
  }
  fmt::print("the largest differences are {:.1e} in the policy and {:.1e} in the value\n", policy_error, value_error);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2 && argc != 3) throw std::invalid_argument("usage: kroton-bench-engine WEIGHTS [OUTPUTS.safetensors]");
  engine::Evaluator exported(argv[1]);
  if (argc == 3) compare_outputs(argv[2], exported);
  compare_speeds(argv[1], exported);
} catch (const std::exception& error) {
  std::fprintf(stderr, "kroton-bench-engine: %s\n", error.what());
  return 1;
}
