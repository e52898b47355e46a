#include <kroton/io.h>
#include <kroton/nn.h>
#include <sys/resource.h>
#include <unistd.h>

#include <fstream>
#include <regex>

#include "support/helpers.h"
#include "support/random_data.h"
#include "support/scratch_folder.h"

namespace kroton::testing {
namespace {

Function reloaded(const Function& function, const LoadOptions& options = {}) {
  const ScratchFolder folder;
  save_function(folder / "f.safetensors", function);
  return load_function(folder / "f.safetensors", options);
}

void check_same(const Outputs& got, const Outputs& want) {
  REQUIRE(got.size() == want.size());
  for (std::size_t i = 0; i < got.size(); ++i) CHECK(got[i] == want[i]);
}

/// Of (matrix, image) arguments. It has each kind of node, and each field.
Function every_kind_of_node() {
  const Variable x = dmatrix("x"), image = dtensor4("image");
  const Shared total = shared(doubles({1, 2, 3}), "total");
  RandomStreams streams(7);
  const Variable square = dot(x, transpose(x)) + 50 * eye(shape(x, 0));
  const Variable filter = constant(counting({1, 1, 2, 2}));
  const Variable pooled =
      max_pool2d(conv2d(image, filter, {.stride = {1, 2}, .padding = {1, 0}}), {.window = 2, .stride = 1});
  const Variable folded =
      foldl([](const Variable& so_far, const Variable& row) { return tanh(so_far + row); }, x, total);
  const Variable cost = sum(pooled * pooled) + sum(folded) + sum(where(x > 1, sqrt(x), 0)) +
                        sum(prod(x + 1, {.axis = 1})) +
                        sum(set_subtensor(x(slice(none, 1), slice(none, none, 2)), total[0])) + sum(max(x, {0, true}));
  return function({x, image},
                  {grad(cost, x), grad(cost, image), logabsdet(square), solve_triangular(cholesky(square), x),
                   eigh(square).values, x[x > 2], sort(-x), cumsum(x, {1}), pad(x, {{1, 0}}, {-infinity}),
                   concatenate({x, x}, {1}), reshape(x, {-1, 2}), cast(arange(shape(x, 1)), DType::Int8), any(x > 9),
                   ifelse(sum(x) > 0, x, -x), assert_that(x, sum(x) > 0, "positive"), streams.uniform({2})},
                  {.updates = {{total, folded}}});
}

Outputs call_every_kind(const Function& function) { return function(counting({2, 3}), counting({1, 1, 3, 4})); }

TEST_CASE("a loaded function gives the bits of the saved one, and goes on from its state") {
  IN_EVERY_MODE();
  const Function saved = every_kind_of_node();
  call_every_kind(saved);
  const Function loaded = reloaded(saved);
  for (int call = 0; call < 2; ++call) check_same(call_every_kind(loaded), call_every_kind(saved));
}

TEST_CASE("a file of format version 1 loads") {
  const ScopedConfig evaluated("mode=FAST_COMPILE");
  const Outputs got = call_every_kind(load_function(KROTON_RECORDED_FILES "/function-1.safetensors"));
  const Outputs want = call_every_kind(every_kind_of_node());
  REQUIRE(got.size() == want.size());
  for (std::size_t i = 0; i < got.size(); ++i) check_close(got[i], want[i]);
}

TEST_CASE("record a function in the present format", "[.]") {
  save_function("function.safetensors", every_kind_of_node());
}

TEST_CASE("a training step resumes from its file with its optimiser and its dropout") {
  nn::Initializer init(3);
  const nn::Sequential model{nn::Linear(init, 4, 8), nn::BatchNorm(init, 8), nn::relu, nn::Dropout(init, 0.3),
                             nn::Linear(init, 8, 1)};
  const Variable x = fmatrix("x");
  const Variable loss = mean(square(model(x, nn::training) - 1));
  const Function step = function({x}, loss, {.updates = nn::Adam(model.parameters()).minimize(loss)});
  const Tensor batch = Random(1).fractions({6, 4}, DType::Float32);
  step(batch);
  const Function resumed = reloaded(step);
  for (int i = 0; i < 5; ++i) check_same(resumed(batch), step(batch));

  const std::vector<Shared> own = step.shared_variables(), loaded = resumed.shared_variables();
  REQUIRE(loaded.size() == own.size());
  for (std::size_t i = 0; i < own.size(); ++i) {
    CHECK_FALSE(is(loaded[i], own[i]));
    CHECK(loaded[i].name() == own[i].name());
    CHECK(loaded[i].get_value() == own[i].get_value());
  }

  const ScratchFolder folder;
  save_function(folder / "step", step, {.variable_names = model.state()});
  save_weights(folder / "weights", load_function(folder / "step").shared_variables());
  CHECK(load_weights(folder / "weights", model, {.allow_extra = true}).missing.empty());
}

TEST_CASE("a loaded function keeps its name, defaults, free axes, givens and unused inputs") {
  const Variable x = fvector("x"), unused = lscalar("unused"), scale = fscalar("scale"), shift = fscalar("shift");
  const Function loaded = reloaded(
      function(
          {{x, {.free_axes = {0}}}, unused, {scale, {.value = 2}}}, x * scale + shift,
          {.givens = {{shift, 1}}, .allow_input_downcast = true, .on_unused_input = Policy::Ignore, .name = "affine"}),
      {.mode = Mode::FastRun});
  CHECK(loaded.name() == "affine");
  CHECK(loaded(doubles({1, 2}), 0)[0] == floats({3, 5}));
  CHECK(loaded(floats({1, 2, 3}), 0, 10)[0] == floats({11, 21, 31}));
  CHECK(loaded.stats().compilations == 1);
  CHECK(reloaded(loaded, {.mode = Mode::FastCompile}).mode() == Mode::FastCompile);
}

TEST_CASE("a loaded function's errors name the line that built the node, and the file names no folder") {
  const Variable x = dvector("x"), i = lscalar("i");
  const auto [picked, where] = std::pair(x[i], Location::current());
  const ScratchFolder folder;
  save_function(folder / "f", function({x, i}, picked));
  CHECK_ERROR(load_function(folder / "f")(doubles({1, 2}), 5), IndexError, place(where), "index 5", "x (float64[2])");
  CHECK(bytes_in(folder / "f").find("tests/") == std::string::npos);
}

TEST_CASE("users' own ops are saved as their formulas, or by name") {
  const ElementwiseOp cube({.name = "exp", .value = [](const Variable& v) { return v * v * v; }});
  const ExternalOp reversed({.name = "sum",
                             .results_like = [](const Variables& inputs) { return inputs; },
                             .compute =
                                 [](std::span<const Tensor> inputs, std::span<Tensor> results) {
                                   std::ranges::reverse_copy(inputs[0].data<double>(),
                                                             results[0].data<double>().begin());
                                 }});
  const Variable x = dvector("x");
  const Function saved = function({x}, print(reversed(cube(x))[0], "cubes"));
  CHECK_ERROR(reloaded(saved), FormatError, "\"sum\"", "external_ops");
  CHECK(printed_by([&] { reloaded(saved, {.external_ops = {reversed}})(doubles({1, 2})); }) == "cubes: [8, 1]\n");
}

TEST_CASE("a deep graph saves and loads") {
  const ScopedConfig evaluated("mode=FAST_COMPILE");
  const Variable x = dscalar("x"), one = constant(1.0);
  Variable y = x;
  for (int i = 0; i < 100'000; ++i) y = y + one;
  CHECK(reloaded(function({x}, y))(0.5)[0] == Tensor(100'000.5));
}

/// A saved function, to be loaded with changes to its graph's text.
class Doctored {
 public:
  explicit Doctored(const Function& function) {
    save_function(file_, function);
    content = load_safetensors(file_);
    const std::vector<char> characters = content.tensors.at("graph").to_vector<char>();
    graph.assign(characters.begin(), characters.end());
  }

  Function load(const std::string& text) const {
    TensorFile changed = content;
    changed.tensors["graph"] = array(std::vector<std::uint8_t>(text.begin(), text.end()));
    std::filesystem::remove(file_);
    save_safetensors(file_, changed);
    return load_function(file_);
  }

  Function load_with(const std::string& before, const std::string& after) const {
    REQUIRE(graph.find(before) != std::string::npos);
    return load(std::string(graph).replace(graph.find(before), before.size(), after));
  }

  TensorFile content;
  std::string graph;

 private:
  ScratchFolder folder_;
  std::filesystem::path file_ = folder_ / "doctored.safetensors";
};

TEST_CASE("a file that is no saved function, or a newer one, is refused with the cause") {
  const Variable x = dmatrix("x");
  const Function small = function({x}, sum(x * shared(2.0), {1}));
  Doctored file(small);
  CHECK_ERROR(file.load_with(R"("op":"sum")", R"("op":"total")"), FormatError, "doctored.safetensors", "node 3",
              "\"total\" is unknown");
  CHECK_ERROR(file.load_with("\"axes\":[1]", "\"axes\":[2]"), FormatError, "axis 2 is out of range");
  CHECK_ERROR(file.load_with("\"axes\":[1]", "\"axes\":[4294967297]"), FormatError, "out of range");
  CHECK_ERROR(file.load_with("\"axes\":[1]", "\"axes\":1"), FormatError, "\"axes\"");
  CHECK_ERROR(file.load_with("\"inputs\":[0,1]", "\"inputs\":[0,2]"), FormatError, "before it is defined");
  CHECK_ERROR(file.load_with("\"inputs\":[0,1]", "\"inputs\":[0]"), FormatError, "1 inputs, not 2");
  CHECK_ERROR(file.load(file.graph.substr(0, 100)), FormatError, "damaged");
  CHECK_ERROR(file.load(std::string(1'000'000, '[')), FormatError, "damaged");

  file.content.tensors["spare"] = 1;
  CHECK_ERROR(file.load(file.graph), FormatError, "\"spare\" belongs to no node");
  file.content.tensors.erase("value.1");
  CHECK_ERROR(file.load(file.graph), FormatError, "\"value.1\" is missing");
  file.content.metadata["kroton.function"] = "2";
  CHECK_ERROR(file.load(file.graph), FormatError, "version is 2", "up to 1");
  file.content.metadata.clear();
  CHECK_ERROR(file.load(file.graph), FormatError, "no saved function");

  const ScratchFolder folder;
  save_function(folder / "f", small);
  const std::string bytes = bytes_in(folder / "f");
  for (std::size_t length = 0; length < bytes.size(); length += 7)
    CHECK_THROWS_AS(load_function(folder.file_with(bytes.substr(0, length))), FormatError);
  CHECK_ERROR(load_function(folder / "missing"), IoError, "missing");
}

TEST_CASE("a loop that does not list a state which its body reads is refused") {
  const Variable x = dvector("x");
  const auto swap = [](const ScanStep& at) { return StepResults{.next = {at.states[1], at.states[0]}}; };
  const Doctored file(function({x}, scan({.states = {x, -x}, .steps = 3}, swap).last[0]));
  // After the first three come the first values, the states and the next values, two of each.
  const std::regex both(R"(("scan","inputs":\[\d+,\d+,\d+,\d+),\d+(,\d+),\d+(,\d+),\d+(.*?"states"):2)");
  CHECK_ERROR(file.load(std::regex_replace(file.graph, both, "$1$2$3$4:1")), FormatError,
              "a state that it does not list");
}

TEST_CASE("saving follows a link to a file that is not there yet") {
  const ScratchFolder folder;
  std::filesystem::create_symlink("real", folder / "link");
  save_function(folder / "link", function({}, constant(1.5)));
  CHECK(load_function(folder / "real")()[0] == Tensor(1.5));
}

/// Makes a request for gigabytes fail at once. The system would grant it, and end the process when it is used.
class ScopedMemoryLimit {
 public:
  ScopedMemoryLimit() {
    rlim_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    getrlimit(RLIMIT_AS, &before_);
    const rlimit limit{std::min(before_.rlim_cur, pages * getpagesize() + (rlim_t{1} << 30)), before_.rlim_max};
    setrlimit(RLIMIT_AS, &limit);
  }
  ScopedMemoryLimit(const ScopedMemoryLimit&) = delete;
  ScopedMemoryLimit& operator=(const ScopedMemoryLimit&) = delete;
  ~ScopedMemoryLimit() { setrlimit(RLIMIT_AS, &before_); }

 private:
  rlimit before_{};
};

TEST_CASE("a graph with a number changed is refused, or is one that the type rules allow") {
  // A changed number may make a valid graph in which a large constant is an extent.
  const ScopedMemoryLimit limit;
  const ScopedConfig evaluated("mode=FAST_COMPILE");
  const Doctored file(every_kind_of_node());
  const std::regex number("[\\[,](\\d+)(?=[,\\]])|\"(?:axis|index|states|stacks|inferred)\":(\\d+)");
  const std::vector<std::smatch> numbers(std::sregex_iterator(file.graph.begin(), file.graph.end(), number), {});
  int refused = 0;
  for (const std::uint64_t seed : seeds(150)) {
    CAPTURE(seed);
    Random random(seed);
    const std::smatch& match = numbers[random.below(numbers.size())];
    const int group = match[1].matched ? 1 : 2;
    const std::int64_t other = std::max<std::int64_t>(std::stoll(match[group]) + random.between(-6, 3), 0);
    try {
      const Function loaded =
          file.load(std::string(file.graph).replace(match.position(group), match.length(group), std::to_string(other)));
      call_every_kind(loaded);
    } catch (const InternalError& error) {
      FAIL_CHECK(error.what());
    } catch (const Error&) {
      ++refused;
    }
  }
  CHECK(refused > 0);
}

/// A function whose variables 0, 1 and 2 are an int64 scalar, a matrix of float64 and a vector of bools, and whose
/// output is the last of these nodes. Each is an op's name, its inputs, and perhaps its fields.
Function written_by_hand(const std::vector<std::array<std::string, 3>>& nodes) {
  std::string graph = R"({"name":"","allow_input_downcast":false,"updates":[],
    "origins":[{"file":"","line":0,"operation":"","gradient":false}],"nodes":[
    {"op":"input","origin":0,"dtype":"int64","shape":[],"free_axes":[]},
    {"op":"input","origin":0,"dtype":"float64","shape":[-1,-1],"free_axes":[]},
    {"op":"input","origin":0,"dtype":"bool","shape":[-1],"free_axes":[]})";
  for (const auto& [op, inputs, fields] : nodes)
    graph += R"(,{"origin":0,"op":")" + op + R"(","inputs":[)" + inputs + R"(],"fields":{)" + fields + "}}";
  return Doctored(function({}, {})).load(graph + R"(],"outputs":[)" + std::to_string(nodes.size() + 2) + "]}");
}

TEST_CASE("nodes that no builder would make get the builders' checks") {
  IN_EVERY_MODE();
  const auto call = [](const Function& f, std::int64_t n) { return f(n, counting({2, 2}), bools({1, 0}))[0]; };
  const std::string one_stack = R"("states":0,"stacks":1,"recorded":0)";

  const Function stacked = written_by_hand({{"step", "0"}, {"scan", "0,0,3,3", one_stack}});
  CHECK(call(stacked, 2) == integers({0, 1}));
  CHECK(call(stacked, -2) == integers({}));
  CHECK(call(written_by_hand({{"invert", "2"}}), 0) == bools({0, 1}));
  CHECK(call(written_by_hand({{"cast", "0", R"("dtype":"int8")"}, {"threefry", "3,3"}}), 1) == threefry(1, 1).eval());
  if (config().mode == Mode::FastCompile)
    CHECK(std::isnan(call(written_by_hand({{"polygamma", "0,0"}}), -3'000'000'000).item<double>()));
  CHECK_ERROR(written_by_hand({{"windows", "1", R"("window":[65536,65536],"stride":[1,1])"}}), FormatError, "2^31");
  CHECK_ERROR(written_by_hand({{"step", "0"},
                               {"step", "0"},
                               {"row", "1,3"},
                               {"row", "5,4"},
                               {"scan", "0,0,3,6", one_stack},
                               {"scan", "0,0,4,7", one_stack}}),
              FormatError, "a loop within it has not ended");
}

TEST_CASE("a file of loops that nest too deep is refused at the limit") {
  std::vector<std::array<std::string, 3>> steps{{"step", "0"}};
  for (int i = 0; i < 20'000; ++i) steps.push_back({"step", std::to_string(i + 3)});
  CHECK_ERROR(written_by_hand(steps), FormatError, "node 259", "at most 256 deep");
}

TEST_CASE("two ops of one name are refused, in saving and in loading") {
  const auto times = [](double factor) {
    return ExternalOp({.name = "times",
                       .results_like = [](const Variables& inputs) { return inputs; },
                       .compute = [=](std::span<const Tensor> inputs,
                                      std::span<Tensor> results) { results[0] = factor * inputs[0].item<double>(); }});
  };
  const ExternalOp twice = times(2), thrice = times(3);
  const ScratchFolder folder;
  const Variable x = dscalar("x");
  CHECK_ERROR(save_function(folder / "f", function({x}, twice(x)[0] + thrice(x)[0])), GraphError,
              "two ops are called \"times\"");
  save_function(folder / "f", function({x}, twice(twice(x)[0])));
  CHECK_ERROR(load_function(folder / "f", {.external_ops = {thrice, twice}}), FormatError,
              "more than one op called \"times\"");
  CHECK(load_function(folder / "f", {.external_ops = {twice}})(1.0)[0] == Tensor(4.0));
}

}  // namespace
}  // namespace kroton::testing
