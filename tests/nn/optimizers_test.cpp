// The formulas themselves are checked in nn_pytorch_test.cpp.

#include <kroton/nn.h>

#include "support/near.h"

using namespace kroton;
using namespace kroton::testing;

TEST_CASE("The learning rate changes without another compilation") {
  const Shared w = shared(floats({0}), "w");
  const nn::SGD sgd({w}, {.rate = 1});
  const Function step = function({}, {}, {.updates = sgd.minimize(sum(w))});
  step();
  sgd.set_rate(0.25);
  step();
  CHECK(w.get_value() == floats({-1.25}));
  CHECK(step.stats().compilations == 1);

  sgd.rate().set_default_update(sgd.rate() * 2);
  const Function speeding = function({}, {}, {.updates = sgd.minimize(sum(w))});
  speeding();
  speeding();
  CHECK(w.get_value() == floats({-2}));
  CHECK_ERROR_HERE(sgd.set_rate(not_a_number), ValueError, "the rate is nan");
}

TEST_CASE("An optimiser's state has names, and is all that it needs to go on") {
  nn::Initializer init;
  const nn::Sequential model{nn::Linear(init, 2, 1, {.bias = false})};
  const auto step_of = [](const nn::Sequential& net, const nn::Optimizer& optimizer) {
    return function({}, {}, {.updates = optimizer.minimize(nn::mse_loss(net(floats({1, 2})), floats({5})))});
  };
  const nn::Adam adam(model.parameters(), {.rate = 0.5});
  const Function step = step_of(model, adam);
  step();

  const nn::Sequential twin = nn::clone(model);
  const nn::Adam resumed(twin.parameters());
  const std::vector<std::string> names{"rate", "step", "0.weight.exp_avg", "0.weight.exp_avg_sq"};
  REQUIRE(adam.state().size() == names.size());
  for (std::size_t i = 0; i < names.size(); ++i) {
    CHECK(adam.state()[i].name == names[i]);
    resumed.state()[i].variable.set_value(adam.state()[i].variable.get_value());
  }
  step();
  step_of(twin, resumed)();
  CHECK(twin.parameters()[0].variable.get_value() == model.parameters()[0].variable.get_value());

  const nn::SGD loose({shared(1.0), shared(1.0, "w"), shared(1.0, "w")}, {.momentum = 0.9});
  CHECK(loose.state()[2].name == "#0.momentum_buffer");
  CHECK(loose.state()[4].name == "w#2.momentum_buffer");
}

TEST_CASE("Clipping scales all gradients alike, and only past the limit") {
  IN_EVERY_MODE();
  const Variables gradients{floats({3e30}), floats({0, -4e30})};
  const std::vector<Variable> clipped = nn::clip_by_norm(gradients, 10);
  check_values({}, {{clipped[0], floats({6})},
                    {clipped[1], floats({0, -8})},
                    {nn::global_norm({floats({3}), doubles({4})}), 5.0},
                    {nn::clip_by_norm(gradients, 1e31)[0], floats({3e30})},
                    {nn::clip_by_norm({floats({0})}, 1)[0], floats({0})}});
  CHECK_ERROR_HERE(nn::clip_by_norm(gradients, 0), ValueError, "the limit is 0");
}

TEST_CASE("Under zero gradients an optimiser's state goes to 0, and not into the subnormal numbers") {
  const DType dtype = GENERATE(DType::Float32, DType::Float64);
  const Shared w = shared(Tensor::ones({2}, dtype), "w");
  const Variable gradient = vector("gradient", dtype);
  const nn::SGD sgd({w}, {.momentum = 0.9});
  const nn::Adam adam({w}, {.beta2 = 0.9});
  const nn::AdamW adam_w({w}, {.beta2 = 0.9});
  const nn::RMSProp rms_prop({w}, {.alpha = 0.9, .momentum = 0.9, .centered = true});
  for (const nn::Optimizer* optimizer : std::initializer_list<const nn::Optimizer*>{&sgd, &adam, &adam_w, &rms_prop}) {
    const Function step = function({gradient}, {}, {.updates = optimizer->updates({gradient})});
    step(doubles({1, -1}).astype(dtype));
    for (int i = 0; i < 7500; ++i) step(Tensor::zeros({2}, dtype));
    for (const auto& [name, slot] : optimizer->state()) {
      INFO(name);
      if (name.starts_with("w.")) CHECK(slot.get_value() == Tensor::zeros({2}, dtype));
    }
  }
}

TEST_CASE("Adam takes a full step for a tiny gradient without epsilon, and for a huge one") {
  IN_EVERY_MODE();
  const Shared w = shared(floats({0, 0}), "w");
  const nn::Adam adam({w}, {.rate = 1, .epsilon = 0});
  function({}, {}, {.updates = adam.updates({floats({3e-18, -1e20})})})();
  check_near(w.get_value(), floats({-1, 1}), 1e-6);
}

TEST_CASE("A step has its derivative in a gradient of 0") {
  const Shared w = shared(doubles({1}), "w");
  const Variable gradient = dvector("gradient");
  const Variable next = nn::SGD({w}, {.rate = 0.5, .momentum = 0.9}).updates({gradient})[1].second;
  check_values({{gradient, doubles({0})}}, {{grad(sum(next), gradient), doubles({-0.5})}});
}

TEST_CASE("Optimisers check their parameters, settings and gradients") {
  const Shared w = shared(floats({1, 2}), "w");
  const nn::SGD sgd({w});
  CHECK_ERROR_HERE(nn::SGD(NamedList{}), ValueError, "SGD: there are no parameters");
  CHECK_ERROR_HERE(nn::Adam({w, w}), ValueError, "Adam: ", "listed twice");
  CHECK_ERROR_HERE(nn::Adam({shared(1, "count")}), TypeError, "count (int32[]) is not a float");
  CHECK_ERROR_HERE(nn::AdamW({w}, {.beta2 = 1}), ValueError, "AdamW: beta2 is 1");
  CHECK_ERROR_HERE(nn::RMSProp({w}, {.rate = -1}), ValueError, "RMSProp: the rate is -1");
  CHECK_ERROR_HERE(nn::SGD({w}, {.nesterov = true}), ValueError, "needs a momentum");
  CHECK_ERROR_HERE(sgd.updates({w, w}), ValueError, "2 gradients for 1 parameters");
  CHECK_ERROR_HERE(sgd.updates({doubles({1, 2})}), TypeError, "w is float32");
  CHECK_ERROR_HERE(function({}, {}, {.updates = sgd.updates({floats({1})})})(), ShapeError, "is 1 where 2");
}

TEST_CASE("A parameter that no longer has the shape of its slots is refused") {
  const Shared w = shared(floats({1, 2, 3}), "w");
  const Function step = function({}, {}, {.updates = nn::Adam({w}).minimize(sum(square(w)))});
  w.set_value(floats({1}));
  CHECK_ERROR(step(), ShapeError, "w");
  CHECK(w.get_value() == floats({1}));
}
