// kroton-bench-engine: the exported Gomoku network beside the same function in this process, on one thread.

#include <fmt/format.h>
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

Network read_network(const std::string& weights) {
  nn::Initializer init(0);
  Network network(init);
  std::size_t floats = 0;
  for (const kr::Named& named : network.state()) floats += named.variable.get_value().size();
  set_state(network, engine::read_resn(weights, {plane_count, block_count, floats}));
  return network;
}

void compare_speeds(const Network& network, engine::Evaluator& exported) {
  kr::config().threads = 1;
  const kr::Function compiled = evaluation_of(network);

  const Planes planes = encode({}, Colour::Black, pass);
  const kr::Tensor board = kr::Tensor::view(planes.data(), {1, plane_count, board_size, board_size});
  kr::Outputs outputs;
  auto call_compiled = [&] { compiled.into(outputs, board); };
  auto call_exported = [&] { exported(planes); };
  for (int round = 0; round < 3; ++round) {
    const double here = kr::bench::median_seconds_per_call(call_compiled);
    const double there = kr::bench::median_seconds_per_call(call_exported);
    fmt::print("in this process {:.0f} us, exported {:.0f} us: {:.2f} times the speed\n", 1e6 * here, 1e6 * there,
               here / there);
  }
}

/// The file has "boards", and the "policy" and the "value" that another system computes for them.
void compare_outputs(const std::map<std::string, kr::Tensor>& recorded, engine::Evaluator& exported) {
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

/// A convolution and its two gradients.
kr::Variables three_products(const kr::Variable& image, const kr::Variable& filter, const kr::Variable& cotangent) {
  const kr::Variable output = kr::conv2d(image, filter, {.padding = 1});
  const kr::Variables gradients = kr::grad(kr::sum(output * cotangent), kr::Variables{image, filter});
  return {output, gradients[0], gradients[1]};
}

/// The first convolution of each block, on what the network gives it, against float64.
void compare_rounding(const Network& network, const kr::Tensor& boards) {
  const auto wide = [](const kr::Variable& x) { return kr::shared(kr::cast(x, kr::DType::Float64).eval()); };
  kr::Shared image = kr::shared(nn::relu(network.stem(boards, nn::evaluation)).eval());
  fmt::print("relative RMS errors, Winograd's and the direct sum's: output, image's gradient, filter's gradient\n");
  for (const Block& block : network.blocks) {
    const kr::Variable filter = block.first.conv.weight;
    const kr::Shared cotangent = kr::shared(block.first(image, nn::evaluation).eval());
    const kr::Variables exact = three_products(wide(image), wide(filter), wide(cotangent));
    kr::Variables errors = three_products(image, filter, cotangent);
    for (std::size_t i = 0; i < errors.size(); ++i)
      errors[i] = kr::sqrt(kr::sum(kr::square(errors[i] - exact[i])) / kr::sum(kr::square(exact[i])));
    const kr::Outputs fast = kr::function({}, errors)();
    const kr::Outputs direct = kr::function({}, errors, {.disable_rewrites = {"winograd"}})();
    for (std::size_t i = 0; i < errors.size(); ++i)
      fmt::print("    {:.1e} {:.1e}", fast[i].item<double>(), direct[i].item<double>());
    fmt::print("\n");
    image = kr::shared(block(image, nn::evaluation).eval());
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2 && argc != 3) throw std::invalid_argument("usage: kroton-bench-engine WEIGHTS [OUTPUTS.safetensors]");
  engine::Evaluator exported(argv[1]);
  const Network network = read_network(argv[1]);
  if (argc == 3) {
    const auto recorded = kr::load_safetensors(argv[2]).tensors;
    compare_outputs(recorded, exported);
    compare_rounding(network, recorded.at("boards"));
  }
  compare_speeds(network, exported);
} catch (const std::exception& error) {
  std::fprintf(stderr, "kroton-bench-engine: %s\n", error.what());
  return 1;
}
