// Weights and checkpoints. tools/record_files.py had PyTorch write the recorded files.

#include <kroton/io.h>
#include <kroton/nn.h>

#include "graph/shared/shared_value.h"
#include "support/helpers.h"
#include "support/recorded_files.h"
#include "support/scratch_folder.h"

namespace kroton::testing {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;
using Notes = std::map<std::string, std::string>;

Names names_in(const fs::path& file) {
  Names names;
  for (const auto& [name, tensor] : load_safetensors(file).tensors) names.push_back(name);
  return names;
}

std::vector<Tensor> values_of(const StateList& state) {
  std::vector<Tensor> values;
  for (const auto& [name, variable] : state) values.push_back(variable.get_value());
  return values;
}

void check_as_in_pytorch(const Variable& input, const Variable& output, const std::string& result) {
  const auto results = load_safetensors(recorded("results.safetensors")).tensors;
  const Tensor argument = results.at(input.name()).astype(input.dtype());
  const Tensor got = function({input}, output, {.mode = Mode::FastCompile})(argument)[0];
  const std::vector<double> want = results.at(result).to_vector<double>();
  INFO(got << " should be " << results.at(result));
  CHECK(std::ranges::equal(got.to_vector<double>(), want, [](double a, double b) { return std::abs(a - b) < 1e-5; }));
}

nn::Sequential classifier(nn::Initializer init) {
  return {nn::Conv2d(init, 2, 3, {3, 2}), nn::BatchNorm(init, 3), nn::relu, nn::Dropout(init, 0.5), nn::flatten_each,
          nn::Linear(init, 18, 4),        nn::LayerNorm(init, 4)};
}

struct LanguageModel : nn::Module {
  explicit LanguageModel(nn::Initializer init)
      : words(init, 5, 3), lstm(init, 3, 2), gru(init, 2, 3), head(init, 3, 5, {.bias = false}) {
    head.weight = words.weight;
  }

  Variable operator()(const Operand& ids) const { return head(gru(lstm(words(ids)).outputs).outputs); }

  void list(nn::Members& members) override {
    members.add("words", words);
    members.add("lstm", lstm);
    members.add("gru", gru);
    members.add("head", head);
  }

  nn::Embedding words;
  nn::LSTM lstm;
  nn::GRU gru;
  nn::Linear head;
};

/// Training with every kind of state that there is.
struct Run {
  Run(std::uint64_t seed, bool batch_varies) : init(seed), noise(seed), varies(batch_varies) {
    const Variable x = fmatrix("x");
    const Variable loss = mean(square(model(x + noise.uniform(shape(x), DType::Float32), nn::training) - 1));
    Updates updates = adam.minimize(loss);
    updates.emplace_back(examples, examples + shape(x, 0));
    train = function({varies ? In(x, {.free_axes = {0}}) : In(x)}, loss, {.updates = updates});
  }

  std::vector<CheckpointGroup> groups() const {
    return {{"model", model}, {"optimizer", adam}, {"noise", noise}, {"examples", examples}};
  }

  std::vector<Tensor> losses(int first, int end) const {
    std::vector<Tensor> all;
    for (int step = first; step < end; ++step)
      all.push_back(train(counting({varies ? 3 + step * 7 % 19 : 8, 3}, DType::Float32))[0]);
    return all;
  }

  nn::Initializer init;
  nn::Sequential model{nn::Linear(init, 3, 8), nn::BatchNorm(init, 8), nn::Dropout(init, 0.3), nn::Linear(init, 8, 1)};
  nn::Adam adam{model.parameters()};
  RandomStreams noise;
  Shared examples = shared(std::int64_t{0});
  bool varies;
  Function train;
};

TEST_CASE("A resumed run is the uninterrupted one, bit for bit") {
  const bool batch_varies = GENERATE(false, true);
  const ScratchFolder folder;
  const Run whole(1, batch_varies);
  whole.adam.set_rate(0.05);
  whole.losses(0, 4);
  save_checkpoint(folder / "middle", whole.groups(), {.metadata = {{"step", "4"}}});
  const std::vector<Tensor> want = whole.losses(4, 9);

  const Run resumed(2, batch_varies);
  const LoadedState loaded = load_checkpoint(folder / "middle", resumed.groups());
  CHECK(loaded.metadata == Notes{{"step", "4"}});
  CHECK(resumed.losses(4, 9) == want);
  save_checkpoint(folder / "whole", whole.groups());
  save_checkpoint(folder / "resumed", resumed.groups());
  CHECK((bytes_in(folder / "whole") == bytes_in(folder / "resumed")));

  load_checkpoint(folder / "middle", whole.groups());
  CHECK(whole.losses(4, 9) == want);
}

TEST_CASE("PyTorch's state_dict gives PyTorch's outputs, in float32 and in float64") {
  const DType dtype = GENERATE(DType::Float32, DType::Float64);
  const nn::Sequential model = classifier(nn::Initializer(1, dtype));
  const LoadedState loaded = load_weights(recorded("classifier.safetensors"), model);
  CHECK(loaded.missing.empty());
  CHECK(loaded.extra.empty());
  const Variable images = (dtype == DType::Float32 ? ftensor4("images") : dtensor4("images"));
  check_as_in_pytorch(images, model(images, nn::evaluation), "classes");
}

TEST_CASE("Saved weights are a file that PyTorch loads strictly, byte for byte") {
  const ScratchFolder folder;
  const nn::Sequential model = classifier(nn::Initializer(1));
  load_weights(recorded("classifier.safetensors"), model);
  save_weights(folder / "x", model);
  CHECK((bytes_in(folder / "x") == bytes_in(recorded("classifier_bare.safetensors"))));
}

TEST_CASE("PyTorch's recurrent layers and tied weights load") {
  const LanguageModel model(nn::Initializer(1));
  load_weights(recorded("language_model.safetensors"), model);
  const Variable ids = lmatrix("ids");
  check_as_in_pytorch(ids, model(ids), "logits");
}

TEST_CASE("PyTorch's own names are extra where no such layer is") {
  const ScratchFolder folder;
  save_safetensors(folder / "x", {{{"w", 1.0}, {"norm.num_batches_tracked", 1}, {"rnn.bias_ih_l0", 1.0}}});
  CHECK_ERROR(load_weights(folder / "x", shared(0.0, "w")), FormatError, "extra: \"norm.num_batches_tracked\"",
              "extra: \"rnn.bias_ih_l0\"");
}

TEST_CASE("A variable with two names needs one of them, and no two values") {
  const ScratchFolder folder;
  const Shared w = shared(1.0);
  const NamedList tied{{"a", w}, {"b", w}};
  save_weights(folder / "x", tied);
  CHECK(names_in(folder / "x") == Names{"a", "b"});
  w.set_value(0.0);
  load_weights(folder / "x", tied);
  CHECK(w.get_value() == Tensor(1.0));
  w.set_value(0.0);
  load_weights(folder / "x", {{"a", w}}, {.rename = [](const std::string&) { return "a"; }});
  CHECK(w.get_value() == Tensor(1.0));

  save_safetensors(folder / "x", {{{"b", 2.0}}});
  load_weights(folder / "x", tied);
  CHECK(w.get_value() == Tensor(2.0));
  save_safetensors(folder / "x", {{{"a", 3.0}, {"b", 4.0}}});
  CHECK_ERROR(load_weights(folder / "x", tied), FormatError, "tied: \"a\"", "two values");
  CHECK(w.get_value() == Tensor(2.0));
}

TEST_CASE("A file that does not fit changes nothing, and every difference is named") {
  const ScratchFolder folder;
  const NamedList model{shared(1.0, "fits"), shared(1.0, "absent"), shared(counting({2, 3}), "turned"),
                        shared(counting({1}), "flat"), shared(1.0F, "narrow")};
  const std::vector<Tensor> before = values_of(model);
  TensorFile content{{{"fits", 2.0}, {"turned", counting({3, 2})}, {"flat", 2.0}, {"narrow", 2.0}}};
  for (int i = 100; i < 200; ++i) content.tensors.emplace("unused" + std::to_string(i), 0);
  save_safetensors(folder / "x.safetensors", content);
  CHECK_ERROR(load_weights(folder / "x.safetensors", model), FormatError, "x.safetensors", "missing: \"absent\"",
              "extra: \"unused109\"\n  extra: 90 more", "wrong shape: \"turned\" is [3, 2], and its variable is [2, 3]",
              "wrong shape: \"flat\" is []", "wrong dtype: \"narrow\" is float64, which float32 cannot hold");
  CHECK_ERROR(load_weights(folder / "x.safetensors", model, {.allow_missing = true, .allow_extra = true}), FormatError,
              "wrong shape");
  CHECK(values_of(model) == before);
}

TEST_CASE("A dtype converts only if no value could change") {
  const ScratchFolder folder;
  const auto load = [&](DType from, DType to) {
    save_safetensors(folder / "x", {{{"w", Tensor::ones({}, from)}}});
    const Shared w = shared(Tensor::zeros({}, to), "w");
    load_weights(folder / "x", w);
    return w.get_value();
  };
  CHECK(load(DType::Int32, DType::Float64) == Tensor(1.0));
  CHECK(load(DType::UInt8, DType::Int16) == Tensor(std::int16_t{1}));
  CHECK_ERROR(load(DType::Int64, DType::Float64), FormatError, "wrong dtype");
  CHECK_ERROR(load(DType::Int32, DType::Float32), FormatError, "wrong dtype");
  CHECK_ERROR(load(DType::Int8, DType::UInt64), FormatError, "wrong dtype");
  CHECK_ERROR(load(DType::Float32, DType::Int64), FormatError, "wrong dtype");
}

TEST_CASE("Part of a file loads into part of a model, if that is allowed") {
  const ScratchFolder folder;
  const Shared a = shared(0.0, "a"), b = shared(0.0, "b");
  save_weights(folder / "x", {shared(1.0, "a"), shared(2.0, "c")}, {.metadata = {{"by", "me"}}});
  CHECK_ERROR(load_weights(folder / "x", {a, b}, {.allow_missing = true}), FormatError, "extra: \"c\"");
  CHECK_ERROR(load_weights(folder / "x", {a, b}, {.allow_extra = true}), FormatError, "missing: \"b\"");
  const LoadedState loaded =
      load_weights(folder / "x", std::vector{a, b}, {.allow_missing = true, .allow_extra = true});
  CHECK(values_of({a, b}) == std::vector<Tensor>{1.0, 0.0});
  CHECK(loaded.missing == Names{"b"});
  CHECK(loaded.extra == Names{"c"});
  CHECK(loaded.metadata == Notes{{"by", "me"}});
}

TEST_CASE("Tensors are renamed or left out on the way") {
  const ScratchFolder folder;
  const Shared a = shared(1.0, "a"), b = shared(2.0, "b"), c = shared(3.0, "c");
  const auto add_prefix = [](const std::string& name) { return name == "c" ? "" : "module." + name; };
  save_weights(folder / "x", {a, b, c}, {.rename = add_prefix});
  CHECK(names_in(folder / "x") == Names{"module.a", "module.b"});
  load_weights(folder / "x", c, {.rename = [](const std::string& name) { return name == "module.b" ? "c" : ""; }});
  CHECK(c.get_value() == Tensor(2.0));
  CHECK_ERROR(save_weights(folder / "x", {a, b}, {.rename = [](const std::string&) { return "a"; }}), ValueError,
              "two variables are renamed to \"a\"");
}

TEST_CASE("A checkpoint is a safetensors file with a version, from which the model alone can be taken") {
  const ScratchFolder folder;
  const fs::path file = folder / "run.safetensors";
  nn::Initializer init(1);
  const nn::Sequential model{nn::Linear(init, 2, 2, {.bias = false}), nn::Dropout(init, 0.5)};
  const nn::Sequential other{nn::Linear(init, 2, 2, {.bias = false}), nn::Dropout(init, 0.5)};
  const nn::Adam adam(model.parameters());
  save_checkpoint(file, model, adam, {.metadata = {{"epoch", "3"}}});
  CHECK(names_in(file) == Names{"model/0.weight", "model/1.random_state", "optimizer/0.weight.exp_avg",
                                "optimizer/0.weight.exp_avg_sq", "optimizer/rate", "optimizer/step"});
  CHECK(load_checkpoint(file, model, adam).metadata.at("epoch") == "3");
  CHECK(load_weights(file, other).metadata == Notes{{"epoch", "3"}});
  CHECK(values_of(other) == values_of(model));

  CHECK_ERROR(load_checkpoint(file, {{"model", model}}), FormatError, "extra: \"optimizer/rate\"");
  CHECK(load_checkpoint(file, {{"model", model}}, {.allow_extra = true}).extra.size() == 4);
  CHECK_ERROR(load_checkpoint(file, model, nn::RMSProp(model.parameters())), FormatError, "missing: \"optimizer/0.");

  TensorFile content = load_safetensors(file);
  CHECK(content.metadata == Notes{{"epoch", "3"}, {"kroton.checkpoint", "1"}});
  for (const auto& [version, cause] :
       Notes{{"2", "version 2, which is newer"}, {"1x", "not a version"}, {"", "not a version"}}) {
    content.metadata["kroton.checkpoint"] = version;
    save_safetensors(file, content);
    check_error([&] { load_checkpoint(file, model, adam); }, typeid(FormatError), {"run.safetensors", cause});
    check_error([&] { load_weights(file, model); }, typeid(FormatError), {cause});
  }

  save_weights(file, model);
  CHECK_ERROR(load_checkpoint(file, model, adam), FormatError, "not a checkpoint");
  save_checkpoint(file, {{"student", model}});
  CHECK_ERROR(load_weights(file, model), FormatError, "no group \"model\"");
}

TEST_CASE("A variable whose shape changes is restored if it is resizable") {
  const ScratchFolder folder;
  const Shared history = shared(doubles({1}), "history"), fresh = shared(doubles({}), "history");
  function({}, {}, {.updates = {{history, concatenate({history, history + 1})}}, .mode = Mode::FastCompile})();
  save_checkpoint(folder / "x", {{"log", history}});
  CHECK_ERROR(load_checkpoint(folder / "x", {{"log", fresh}}, {.resizable = {history}}), FormatError, "wrong shape");
  load_checkpoint(folder / "x", {{"log", fresh}}, {.resizable = {fresh}});
  CHECK(fresh.get_value() == doubles({1, 2}));

  const Shared scalar = shared(0.0, "history");
  CHECK_ERROR(load_checkpoint(folder / "x", {{"log", scalar}}, {.resizable = {scalar}}), FormatError, "wrong shape");
}

TEST_CASE("A loaded value lands in borrowed memory, unless that is read-only") {
  const ScratchFolder folder;
  save_safetensors(folder / "x", {{{"w", floats({1, 2})}}});
  Tensor memory = doubles({0, 0}), longer = doubles({0, 0, 0});
  const Shared reader = shared(std::as_const(memory).view(), "w", {.borrow = true});
  load_weights(folder / "x", reader);
  CHECK(reader.get_value() == doubles({1, 2}));
  CHECK(memory == doubles({0, 0}));

  const Shared writer = shared(memory.view(), "w", {.borrow = true});
  load_weights(folder / "x", writer);
  CHECK(memory == doubles({1, 2}));
  memory.data<double>()[0] = 5;
  CHECK(writer.get_value() == doubles({5, 2}));

  const Shared fixed = shared(longer.view(), "w", {.borrow = true});
  CHECK_ERROR(load_weights(folder / "x", fixed, {.resizable = {fixed}}), FormatError, "[3] in borrowed memory");
}

TEST_CASE("A function keeps what it derives from a variable through a save, and not through a load") {
  const ScratchFolder folder;
  const Shared w = shared(Tensor::ones({24, 24}), "w");
  const Variable x = dvector("x");
  const Function f = function({x}, sum(x * sum(square(w), {.axis = 0})), {.mode = Mode::FastRun});
  const auto result = [&] { return f(Tensor::ones({24}))[0].item<double>(); };
  CHECK(result() == 576);

  // No result shows whether a call derives anew, so this asks as a call does.
  std::uint64_t seen = 0;
  version_of(w).is_still(seen);
  save_weights(folder / "x", w);
  save_checkpoint(folder / "x", {{"model", w}});
  CHECK(version_of(w).is_still(seen));

  save_safetensors(folder / "x", {{{"w", Tensor::full({24, 24}, 2.0)}}});
  load_weights(folder / "x", w);
  CHECK(result() == 4 * 576);
}

TEST_CASE("Names must tell the variables apart") {
  const ScratchFolder folder;
  const fs::path file = folder / "x";
  const Shared a = shared(0.0, "a"), unnamed = shared(0.0);
  CHECK_ERROR(save_weights(file, {a, shared(1.0, "a")}), ValueError, "save_weights: two variables are named \"a\"");
  CHECK_ERROR(load_weights(file, unnamed), ValueError, "load_weights: a variable has no name");
  CHECK_ERROR(save_weights(file, {{"bias", Shared()}}), ValueError, "\"bias\" is undefined");
  CHECK_ERROR(save_checkpoint(file, {{"g", {a, unnamed}}}), ValueError, "a variable in \"g/\" has no name");
  CHECK_ERROR(save_checkpoint(file, {{"g", a}, {"g", unnamed}}), ValueError, "two groups are named \"g\"");
  CHECK_ERROR(save_checkpoint(file, {{"", a}}), ValueError, "a group needs a name");
  CHECK_ERROR(load_checkpoint(file, {{"g/h", a}}), ValueError, "without a slash");
  CHECK_ERROR(save_weights(file, a, {.metadata = {{"kroton.checkpoint", "1"}}}), ValueError, "reserved");
  CHECK(folder.file_count() == 0);
}

TEST_CASE("a model's weights go into its saved function, which keeps its own random state") {
  nn::Initializer init(1);
  const nn::Sequential model{nn::Linear(init, 2, 2), nn::Dropout(init, 0.5)};
  const Variable x = fmatrix("x");
  const ScratchFolder folder;
  save_function(folder / "f", function({x}, model(x, nn::training)), {.variable_names = model.state()});
  const Function loaded = load_function(folder / "f");
  save_weights(folder / "weights", loaded.shared_variables());
  CHECK(load_safetensors(folder / "weights").tensors.size() == 2);
  save_weights(folder / "weights", model);
  CHECK_NOTHROW(load_weights(folder / "weights", loaded.shared_variables()));
}

}  // namespace
}  // namespace kroton::testing
