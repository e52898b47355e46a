#include <kroton/io.h>
#include <kroton/nn.h>

#include "support/helpers.h"
#include "support/scratch_folder.h"

using namespace kroton;
using namespace kroton::testing;

namespace {

using Names = std::vector<std::string>;

Names names_of(const NamedList& list) {
  Names names;
  for (const auto& [name, variable] : list) names.push_back(name);
  return names;
}

/// The head reads its weight from the embedding.
struct TiedModel : nn::Module {
  explicit TiedModel(nn::Initializer& init) : embedding(init, 5, 3), head(init, 3, 5, {.bias = false}) {
    for (int i = 0; i < 2; ++i) blocks.push_back({nn::BatchNorm(init, 3), nn::relu, nn::Dropout(init, 0.5)});
    head.weight = embedding.weight;
  }

  Variable operator()(const Operand& ids, nn::Phase phase) const {
    Variable x = embedding(ids);
    for (const nn::Sequential& block : blocks) x = x + block(x, phase);
    return head(x);
  }

  void list(nn::Members& members) override {
    members.add("embedding", embedding);
    members.add("blocks", blocks);
    members.add("head", head);
  }

  nn::Embedding embedding;
  std::vector<nn::Sequential> blocks;
  nn::Linear head;
};

Function training_step(const TiedModel& model) {
  const Variable ids = constant(integers({0, 1, 2, 3, 4, 1}));
  const Variable loss = nn::cross_entropy(model(ids, nn::training), ids);
  return function({}, loss, {.updates = nn::SGD(model.parameters(), {.rate = 0.1}).minimize(loss)});
}

std::vector<Tensor> values_of(const nn::Module& model) {
  std::vector<Tensor> values;
  for (const auto& [name, variable] : model.state()) values.push_back(variable.get_value());
  return values;
}

/// The next call's, of 0 and 2.
Tensor mask_of(const nn::Dropout& dropout) {
  return function({}, dropout(ones({10'000}, DType::Float32), nn::training), {.mode = Mode::FastCompile})()[0];
}

}  // namespace

TEST_CASE("A model lists its parameters by name, and a tied one once") {
  nn::Initializer init;
  const TiedModel model(init);
  CHECK(names_of(model.parameters()) ==
        Names{"embedding.weight", "blocks.0.0.weight", "blocks.0.0.bias", "blocks.1.0.weight", "blocks.1.0.bias"});
  CHECK(model.parameter_count() == 15 + 4 * 3);
  CHECK(names_of(model.blocks[0].state()) ==
        Names{"0.weight", "0.bias", "0.running_mean", "0.running_var", "2.random_state"});
  CHECK(is(model.parameters()[1].variable, model.blocks[0][0].as<nn::BatchNorm>().weight));
}

TEST_CASE("A clone trains as the original does, and apart from it") {
  const ScopedConfig config("mode=FAST_COMPILE");
  nn::Initializer init;
  const TiedModel model(init);
  const TiedModel twin = nn::clone(model);
  CHECK(is(twin.head.weight, twin.embedding.weight));
  CHECK(names_of(twin.state()) == names_of(model.state()));

  const std::vector<Tensor> first = values_of(model);
  // With the same draws the two take the same step.
  for (std::size_t i = 0; i < first.size(); ++i) {
    const auto [name, variable] = twin.state()[i];
    CHECK((variable.get_value() != first[i]) == name.ends_with("random_state"));
    if (name.ends_with("random_state")) variable.set_value(first[i]);
  }
  training_step(twin)();
  CHECK(values_of(model) == first);
  for (std::size_t i = 0; i < first.size(); ++i) CHECK(values_of(twin)[i] != first[i]);
  training_step(model)();
  CHECK(values_of(model) == values_of(twin));
}

TEST_CASE("Models that cannot be listed or cloned say why") {
  struct Pointing : nn::Module {
    void list(nn::Members& members) override {
      members.add("first", *layer);
      members.add(second_name, *layer);
    }
    std::shared_ptr<nn::Linear> layer;
    std::string second_name = "second";
  };
  nn::Initializer init;
  Pointing model;
  model.layer = std::make_shared<nn::Linear>(init, 2, 2);
  const Shared weight = model.layer->weight;
  CHECK_ERROR_HERE(nn::clone(model), GraphError, "\"first.weight\" is held by pointer");
  CHECK(is(model.layer->weight, weight));
  model.second_name = "first";
  CHECK_ERROR(model.parameters(), ValueError, "two members named \"first.weight\"");
}

TEST_CASE("Sequential takes modules, functions and lambdas, and a phase where one is needed") {
  nn::Initializer init;
  const nn::Linear linear(init, 2, 2);
  nn::Sequential model{linear, nn::tanh, [](const Variable& x) { return 2 * x; }, nn::Sequential{linear}};
  const Variable x = constant(floats({1, -2}));
  const Tensor want = linear(2 * tanh(linear(x))).eval();
  CHECK(model(x).eval() == want);
  CHECK(names_of(model.parameters()) == Names{"0.weight", "0.bias"});

  model.push_back(nn::Sequential{nn::Dropout(init, 0.5)});
  CHECK(model(x, nn::evaluation).eval() == want);
  CHECK(model(x, nn::training).eval() != want);
  CHECK_ERROR_HERE(model(x), TypeError, "nn::training or nn::evaluation");
  CHECK_ERROR_HERE(model[1].as<nn::Linear>(), TypeError, "another type");
  CHECK_ERROR(model[5], IndexError, "5 layers has no layer 5");
}

TEST_CASE("Errors name the user's line and the layer, in calls and in gradients too") {
  nn::Initializer init;
  const nn::Sequential model{nn::Linear(init, 3, 4), nn::relu, nn::Linear(init, 5, 2)};
  const Variable x = fmatrix("x");
  CHECK_ERROR_HERE(model(dmatrix("wide")), TypeError, "Linear: the layer is float32", "wide (float64[?, ?])");
  CHECK_ERROR_HERE(function({x}, model(x))(Tensor::ones({2, 3}, DType::Float32)), ShapeError, "Linear: ", "4 and 5");
  CHECK_ERROR_HERE(nn::Linear(init, 0, 2), ValueError, "Linear: inputs is 0");
  CHECK_ERROR_HERE(nn::SGD(model.parameters()).minimize(sum(x)), GradientError, "SGD: ", "does not depend on weight");
}

TEST_CASE("CallSite makes a user's function speak as one op") {
  const auto halves = [](const Operand& x) {
    const CallSite site(x, "halves");
    if (x.ndim() != 1) throw TypeError(CallSite::message(CallSite::describe(x) + " is not a vector"));
    return reshape(x, {2, -1});
  };
  CHECK_ERROR_HERE(halves(dscalar("s")), TypeError, "halves: s (float64[]) is not a vector");
  CHECK_ERROR_HERE(halves(counting({3})).eval(), ShapeError, "halves: ");
}

TEST_CASE("Initialisers follow their seed, and have the spread that they promise") {
  nn::Initializer init(1), same(1), other(2);
  const Tensor first = init.normal({4});
  CHECK(first == same.normal({4}));
  CHECK(first != other.normal({4}));
  CHECK(first != init.normal({4}));
  CHECK(first.dtype() == DType::Float32);
  CHECK(nn::Initializer(1, DType::Float64).normal({4}).astype(DType::Float32) == first);

  const auto check_spread = [](const Tensor& values, double variance, double kurtosis) {
    const ScopedConfig config("mode=FAST_COMPILE");
    const Variable standard = values.astype(DType::Float64) / constant(std::sqrt(variance));
    CHECK_THAT(mean(standard).eval().item<double>(), WithinAbs(0, 0.02));
    CHECK_THAT(mean(pow(standard, 2)).eval().item<double>(), WithinRel(1, 0.03));
    CHECK_THAT(mean(pow(standard, 4)).eval().item<double>(), WithinRel(kurtosis, 0.06));
  };
  check_spread(init.uniform({40'000}, 3), 3, 1.8);
  check_spread(init.normal({40'000}, 3), 9, 3);
  check_spread(init.glorot_uniform({100, 50, 3, 3}), 2.0 / (900 + 450), 1.8);
  check_spread(init.he_normal({100, 50, 3, 3}), 2.0 / 450, 3);
  check_spread(nn::Linear(init, 400, 100).weight.get_value(), 1.0 / 400 / 3, 1.8);

  CHECK_ERROR_HERE(init.he_normal({3}), ShapeError, "[3] is not the shape of a weight");
  CHECK_ERROR_HERE(init.uniform({3}, -1), ValueError, "the bound is -1");
  CHECK_ERROR_HERE(nn::Initializer(0, DType::Int32), TypeError, "int32 is not a float");
}

TEST_CASE("A clone has default updates of its own") {
  nn::Initializer init(1);
  const nn::Linear layer(init, 1, 1);
  layer.weight.set_value(floats({10}).reshape({1, 1}));
  layer.bias.set_value(floats({0}));
  layer.bias.set_default_update(layer.bias + layer.weight[0]);
  const nn::Linear copy = nn::clone(layer);
  copy.weight.set_value(floats({3}).reshape({1, 1}));
  function({}, copy.bias + 1)();
  CHECK(copy.bias.get_value() == floats({3}));
  CHECK(layer.bias.get_value() == floats({0}));
}

TEST_CASE("Clones draw apart from the original and from each other, and the same in every run") {
  const auto run = [] {
    nn::Initializer init(1);
    const nn::Dropout original(init, 0.5), first = nn::clone(original), second = nn::clone(original);
    const nn::Dropout of_a_copy = nn::clone(nn::Dropout(original)), of_a_clone = nn::clone(first);
    std::vector<Tensor> masks{mask_of(original)};
    for (const nn::Dropout& dropout : {original, first, first, second, of_a_copy, of_a_clone, nn::clone(original)})
      masks.push_back(mask_of(dropout));
    return masks;
  };
  const std::vector<Tensor> masks = run();
  CHECK(masks == run());
  const ScopedConfig config("mode=FAST_COMPILE");
  for (std::size_t i = 0; i < masks.size(); ++i) {
    for (std::size_t j = 0; j < i; ++j)
      CHECK_THAT(mean(constant(masks[i]) == constant(masks[j])).eval().item<double>(), WithinAbs(0.5, 0.025));
  }
  nn::Initializer init(1);
  CHECK(mask_of(nn::Dropout(init, 0.5)) == masks[0]);
}

TEST_CASE("A stream that two layers share is one stream in a clone too") {
  nn::Initializer init(1);
  const nn::Dropout dropout(init, 0.5);
  CHECK(names_of(nn::clone(nn::Sequential{dropout, dropout}).state()) == Names{"0.random_state"});
}

TEST_CASE("A run with clones goes on from a checkpoint bit for bit, and so do the clones that it makes later") {
  const ScratchFolder folder;
  const auto run = [&](bool resumes) {
    nn::Initializer init(1);
    const nn::Dropout model(init, 0.5), target = nn::clone(model);
    const std::vector<CheckpointGroup> state{{"model", model}, {"target", target}};
    const Function step = function(
        {}, {model(ones({100}, DType::Float32), nn::training), target(ones({100}, DType::Float32), nn::training)});
    if (resumes) {
      CHECK(load_checkpoint(folder / "run.safetensors", state).metadata.empty());
    } else {
      nn::clone(model);
      step();
      nn::clone(model);
      save_checkpoint(folder / "run.safetensors", state);
    }
    return std::vector{mask_of(nn::clone(model)), mask_of(nn::clone(model)), step()[0], step()[1]};
  };
  const std::vector<Tensor> unbroken = run(false);
  CHECK(run(true) == unbroken);
}
