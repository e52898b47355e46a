// A first tour of Kroton. Read it from the top, beside what it prints.

#include <fmt/format.h>
#include <kroton/kroton.h>

#include <CLI/CLI.hpp>
#include <cmath>
#include <filesystem>
#include <iostream>
#include <vector>

namespace kr = kroton;
namespace fs = std::filesystem;

namespace {

void heading(const char* title) { fmt::print("\n== {}\n", title); }

// A call returns all of its outputs, each a Tensor.
double first(const kr::Outputs& outputs) { return outputs[0].item<double>(); }

void symbols_and_functions() {
  heading("Symbols and functions");

  // A Variable has a dtype and a rank, but no value. Arithmetic on it computes nothing: it builds a graph.
  const kr::Variable a = kr::dscalar("a");
  const kr::Variable b = kr::dscalar("b");
  const kr::Variable c = a + 2 * b;
  fmt::print("c = {}, made by the op \"{}\"\n", kr::pp(c), c.owner()->op().name());

  // `function` turns the graph between some inputs and outputs into native code.
  const kr::Function f = kr::function({a, b}, c);
  fmt::print("f(2, 3) = {}\n", first(f(2, 3)));

  // The last inputs may have defaults, and there may be several outputs.
  const kr::Function both = kr::function({a, kr::In(b, {.value = 10.0})}, {a + b, a * b});
  const kr::Outputs results = both(2);
  fmt::print("with b left at 10: a + b = {}, a * b = {}\n", results[0].item<double>(), results[1].item<double>());

  // `givens` swap parts of the graph for others, in this function only.
  fmt::print("with a * a for b: {}\n", first(kr::function({a}, c, {.givens = {{b, a * a}}})(3)));
}

void tensors() {
  heading("Tensors");

  // Broadcasting, indexing and reductions mean what they do in NumPy.
  const kr::Variable m = kr::dmatrix("m");
  const kr::Function f = kr::function({m}, {m - kr::mean(m, {.axis = 0}), m(kr::slice(), -1), m[m > 2]});
  const kr::Outputs results = f(kr::array({{1.0, 2.0, 3.0}, {5.0, 4.0, 9.0}}));
  fmt::print("centred columns: {}\n", kr::to_string(results[0]));
  fmt::print("last column: {}\n", kr::to_string(results[1]));
  fmt::print("elements above 2: {}\n", kr::to_string(results[2]));

  // A mistake is a typed exception that names the op, its operands and the line that built it.
  const kr::Variable v = kr::dvector("v");
  const kr::Function product = kr::function({m, v}, kr::dot(m, v));
  try {
    product(kr::Tensor::ones({2, 3}), kr::Tensor::ones({4}));
  } catch (const kr::ShapeError& error) {
    fmt::print("ShapeError: {}\n", error.what());
  }
}

void state() {
  heading("State");

  // A shared variable keeps a value between calls. A call computes its outputs from the old value, then updates it.
  const kr::Shared total = kr::shared(0.0, "total");
  const kr::Variable amount = kr::dscalar("amount");
  const kr::Function add = kr::function({amount}, total, {.updates = {{total, total + amount}}});
  for (const double next : {1, 10, 100}) fmt::print("adding {} to {}\n", next, first(add(next)));
  fmt::print("the total is {}\n", total.get_value().item<double>());
}

// One template serves numbers and symbols.
template <class T>
T cubic(const T& x) {
  using std::pow;
  return (x - 4) * (pow(x, 2) * 2 + 6);
}

void derivatives() {
  heading("Derivatives");

  // A gradient is more graph, so it can be differentiated again.
  const kr::Variable x = kr::dscalar("x");
  const kr::Variable slope = kr::grad(cubic(x), x);
  const kr::Function f = kr::function({x}, {slope, kr::grad(slope, x)});
  for (const double at : {0, 1, 2}) {
    const kr::Outputs results = f(at);
    fmt::print("at {}: value {}, slope {}, curvature {}\n", at, cubic(at), results[0].item<double>(),
               results[1].item<double>());
  }
}

void search_by_updates() {
  heading("The minimum of (x - 1)^4, by updates alone");

  const kr::Shared x = kr::shared(0.0, "x");
  const kr::Variable slope = kr::grad(kr::pow(x - 1, 4), x);

  // This function has no inputs and no outputs. Its update is all that it does.
  const kr::Function descend = kr::function({}, {}, {.updates = {{x, x - 0.1 * slope}}});
  for (int i = 0; i < 1000; ++i) descend();
  fmt::print("1000 steps down the slope: x = {:.6f}\n", x.get_value().item<double>());

  // The bottom is so flat that descent crawls. Newton's method divides by the curvature.
  const kr::Function newton = kr::function({}, {}, {.updates = {{x, x - slope / kr::grad(slope, x)}}});
  x.set_value(0.0);
  for (int i = 0; i < 40; ++i) newton();
  fmt::print("40 of Newton's steps: x = {:.6f}\n", x.get_value().item<double>());
}

void minibatches() {
  heading("Minibatches, without copies");

  // The data stay in a shared variable, and a given cuts out batch i.
  const std::vector<double> numbers{1, 2, 3, 4, 5, 6, 7};
  const kr::Shared data = kr::shared(kr::array(numbers), "data");
  const kr::Variable i = kr::lscalar("i");
  const kr::Variable x = kr::dvector("x");
  const kr::Function batch_sum = kr::function({i}, kr::sum(x), {.givens = {{x, data[kr::slice(3 * i, 3 * i + 3)]}}});
  fmt::print("sums of batches: {}, {}, {}\n", first(batch_sum(0)), first(batch_sum(1)), first(batch_sum(2)));

  // A view reads your own memory, and `into` writes over the outputs of the call before.
  const kr::Function twice = kr::function({x}, 2 * x);
  kr::Outputs outputs;
  for (const int length : {2, 5, 3}) {
    twice.into(outputs, kr::Tensor::view(numbers.data(), {length}));
    fmt::print("twice the first {}: {}\n", length, kr::to_string(outputs[0]));
  }
}

void sigmoid_layer(const fs::path& folder) {
  heading("A sigmoid layer");

  const kr::Variable x = kr::fvector("x");
  const kr::Variable y = kr::fvector("y");
  const kr::Shared w = kr::shared(kr::array({{.1F, -.2F}, {.3F, .4F}, {-.5F, .6F}}), "W");
  const kr::Shared b = kr::shared(kr::Tensor::ones({3}, kr::DType::Float32), "b");
  const kr::Variable out = kr::sigmoid(kr::dot(w, x) + b).named("out");
  const kr::Variable cost = kr::mean(kr::pow(out - y, 2)).named("cost");

  const std::vector<kr::Variable> slopes = kr::grad(cost, {w, b});
  const kr::Variable next_w = (w - 0.1 * slopes[0]).named("next W");
  const kr::Variable next_b = (b - 0.1 * slopes[1]).named("next b");
  const kr::Function train = kr::function({x, y}, cost, {.updates = {{w, next_w}, {b, next_b}}});
  const kr::Function predict = kr::function({x}, out);

  const kr::Tensor sample = kr::array({0.5F, -1.F});
  const kr::Tensor target = kr::array({0.2F, 0.9F, 0.4F});
  fmt::print("cost at first: {:.4f}\n", first(train(sample, target)));
  for (int i = 0; i < 50; ++i) train(sample, target);
  fmt::print("cost after 51 steps: {:.4f}\n", first(train(sample, target)));
  fmt::print("prediction: {}\n", kr::to_string(predict(sample)[0]));

  // Variables show the graph as it was written. A function shows what the optimiser made of it.
  fmt::print("\nas written:\n{}\nas compiled:\n{}\n", kr::debugprint(out), kr::debugprint(predict));
  const auto picture = [&](const auto& graph, const char* name) {
    kr::draw(graph, folder / name);
    fmt::print("wrote {}\n", (folder / name).string());
  };
  picture(out, "layer-before.svg");
  picture(predict, "layer-after.svg");
  picture(kr::Variables{cost, next_w, next_b}, "training-before.svg");
  picture(train, "training-after.svg");
}

}  // namespace

int main(int argc, char** argv) try {
  std::string folder = ".";
  CLI::App app("A first tour of Kroton. Its pictures need Graphviz.", "basics");
  app.add_option("--out", folder, "The folder for the pictures")->capture_default_str();
  CLI11_PARSE(app, argc, argv);
  fs::create_directories(folder);

  symbols_and_functions();
  tensors();
  state();
  derivatives();
  search_by_updates();
  minibatches();
  sigmoid_layer(folder);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "basics: " << error.what() << '\n';
  return 1;
}
