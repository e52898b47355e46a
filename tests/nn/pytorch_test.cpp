// Five steps of training, against those that tools/record_pytorch.py took.

#include <kroton/nn.h>

#include "support/near.h"
#include "support/pytorch_values.h"

using namespace kroton;
using namespace kroton::testing;

namespace {

constexpr int steps = 5;

using Forward = std::function<Variable(const Variable& x, nn::Phase phase)>;
using Minimize = std::function<Updates(const NamedList& parameters, const Variable& loss)>;

template <class Optimizer, class... Options>
Minimize with(const Options&... options) {
  return [=](const NamedList& parameters, const Variable& loss) {
    return Optimizer(parameters, options...).minimize(loss);
  };
}

const Minimize momentum = with<nn::SGD>(nn::SGDOptions{.rate = 0.1, .momentum = 0.9});

/// Each test runs in both float dtypes.
struct Replay {
  Tensor wave(const Shape& shape, int phase) const {
    std::vector<double> values(shape.element_count());
    for (int i = 0; i < std::ssize(values); ++i) values[i] = std::sin(phase + 0.7 * i * i);
    return array(values).reshape(shape).astype(init.dtype());
  }

  void train(const std::string& name, const nn::Module& model, const Shape& input_shape, const Forward& forward,
             const Minimize& minimize = momentum) const {
    int number = 0;
    for (const auto& [path, parameter] : model.parameters())
      parameter.set_value(wave(parameter.get_value().shape(), number++));
    const Variable x = input({init.dtype(), std::vector(input_shape.ndim(), unknown)}, "x");
    const Function evaluate = function({x}, forward(x, nn::evaluation));
    const Shape output_shape = evaluate(wave(input_shape, 0))[0].shape();
    const Variable y = input({init.dtype(), output_shape}, "y");
    const Variable loss = nn::mse_loss(forward(x, nn::training), y);
    const Function step = function({x, y}, loss, {.updates = minimize(model.parameters(), loss)});

    std::vector<double> losses(steps);
    for (int i = 0; i < steps; ++i)
      losses[i] = step(wave(input_shape, 10 + i), wave(output_shape, 20 + i))[0].item<double>();
    check(name + "/losses", losses);
    for (const auto& [path, variable] : model.state()) check(name + "/" + path, variable.get_value());
    check(name + "/evaluation", evaluate(wave(input_shape, 30))[0]);
  }

  void check(const std::string& key, const Tensor& got) const {
    INFO(key << " in " << init.dtype());
    check_near(got.reshape({-1}), pytorch_values.at(key), init.dtype() == DType::Float32 ? 2e-5 : 1e-11);
  }

  nn::Initializer init{0, GENERATE(DType::Float64, DType::Float32)};
};

}  // namespace

TEST_CASE("Each optimiser takes PyTorch's steps") {
  const nn::AdamOptions tuned{.rate = 0.05, .beta1 = 0.8, .beta2 = 0.9, .epsilon = 1e-2, .weight_decay = 0.1};
  const nn::RMSPropOptions tuned_rmsprop{
      .rate = 0.02, .alpha = 0.9, .epsilon = 1e-2, .momentum = 0.5, .centered = true, .weight_decay = 0.1};
  const Minimize clipped = [](const NamedList& parameters, const Variable& loss) {
    return nn::SGD(parameters, {.rate = 0.1, .momentum = 0.9}).updates(nn::clip_by_norm(grad(loss, parameters), 1));
  };
  const std::map<std::string, Minimize> cases{
      {"sgd", with<nn::SGD>()},
      {"sgd momentum", with<nn::SGD>(nn::SGDOptions{.rate = 0.1, .momentum = 0.9, .weight_decay = 0.05})},
      {"sgd nesterov",
       with<nn::SGD>(nn::SGDOptions{.rate = 0.1, .momentum = 0.8, .nesterov = true, .weight_decay = 0.05})},
      {"adam", with<nn::Adam>()},
      {"adam tuned", with<nn::Adam>(tuned)},
      {"adamw", with<nn::AdamW>()},
      {"adamw tuned", with<nn::AdamW>(tuned)},
      {"rmsprop", with<nn::RMSProp>()},
      {"rmsprop tuned", with<nn::RMSProp>(tuned_rmsprop)},
      {"clipped", clipped}};

  Replay replay;
  const nn::Sequential model{nn::Linear(replay.init, 2, 3), nn::tanh, nn::Linear(replay.init, 3, 1)};
  for (const auto& [name, minimize] : cases) replay.train(name, model, {4, 2}, model, minimize);
}

TEST_CASE("Batch norm trains as in PyTorch") {
  Replay replay;
  const nn::Sequential model{nn::Linear(replay.init, 2, 3),
                             nn::BatchNorm(replay.init, 3, {.epsilon = 0.01, .momentum = 0.3}),
                             [](const Variable& x) { return nn::leaky_relu(x); }};
  replay.train("batch norm", model, {4, 2}, model);
}

TEST_CASE("Convolutions around batch norm train as in PyTorch") {
  Replay replay;
  const nn::Sequential model{
      nn::Conv2d(replay.init, 2, 4, {3, 2}, {.stride = 2, .padding = {2, 1}, .dilation = {2, 1}, .groups = 2}),
      nn::BatchNorm(replay.init, 4), nn::relu, nn::Conv2d(replay.init, 4, 1, 1, {.bias = false})};
  replay.train("images", model, {2, 2, 5, 4}, model);
}

TEST_CASE("Layer norm, GELU and attention train as in PyTorch") {
  Replay replay;
  const nn::Sequential block{nn::LayerNorm(replay.init, 3), nn::Linear(replay.init, 3, 4), nn::gelu};
  replay.train("attention", block, {2, 3, 3},
               [&](const Variable& x, nn::Phase) { return nn::attention(x, x, block(x), {.causal = true}); });
}

TEST_CASE("Recurrent layers train as in PyTorch, on sequences of unequal lengths") {
  Replay replay;
  const auto train = [&](const std::string& name, const nn::Recurrent& layer, const Variable& lengths) {
    replay.train(name, layer, {4, 3, 3}, [&](const Variable& x, nn::Phase) {
      const auto [outputs, state] = layer(x, {.lengths = lengths});
      return concatenate({outputs, stack(state)});
    });
  };
  train("lstm", nn::LSTM(replay.init, 3, 2), integers({2, 4, 1}));
  train("gru", nn::GRU(replay.init, 3, 2), integers({2, 4, 1}));
  train("peepholes", nn::LSTM(replay.init, 3, 2, {.peepholes = true}), {});
}
