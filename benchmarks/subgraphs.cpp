// Compares a model of 200 equal blocks, written out and as a subgraph: the time until it is ready, the time of a call,
// and the memory that a call needs.

#include <fmt/format.h>
#include <kroton/kroton.h>
#include <kroton/nn.h>
#include <malloc.h>

#include "timing.h"

namespace kr = kroton;

namespace {

using Block = std::function<kr::Variables(const kr::Variables&)>;

constexpr int block_count = 200;

/// A transformer's block of one head, without biases. The inputs are the tokens and six matrices.
kr::Variables transformer_block(const kr::Variables& in) {
  const auto normalized = [](const kr::Variable& x) { return kr::standardize(x, {.axis = -1}); };
  const auto h = normalized(in[0]);
  const auto x = in[0] + kr::dot(kr::nn::attention(kr::dot(h, in[1]), kr::dot(h, in[2]), kr::dot(h, in[3])), in[4]);
  return x + kr::dot(kr::nn::gelu(kr::dot(normalized(x), in[5])), in[6]);
}

double megabytes_in_use() {
  const auto totals = mallinfo2();
  return static_cast<double>(totals.uordblks + totals.hblkhd) / 1e6;
}

enum class Form : std::uint8_t { WrittenOut, Subgraph, Recomputed };

struct Model {
  Form form;
  std::function<void()> step;
  double seconds_until_ready;
  double megabytes;
  std::vector<double> seconds_per_call{};
};

Model build(std::int64_t tokens, std::int64_t width, bool has_gradient, Form form) {
  kr::RandomStreams random(1);
  const auto noise = [&](std::int64_t rows, std::int64_t columns) {
    return (0.05 * random.normal({rows, columns}, kr::DType::Float32)).eval();
  };
  const std::vector<kr::Tensor> values{noise(width, width), noise(width, width),     noise(width, width),
                                       noise(width, width), noise(width, 4 * width), noise(4 * width, width)};
  const kr::Tensor given = noise(tokens, width);
  kr::Variables weights;
  for (int i = 0; i < block_count; ++i) {
    for (const kr::Tensor& value : values) weights.push_back(kr::shared(value));
  }

  const auto start = kr::bench::Clock::now();
  Block block = transformer_block;
  if (form != Form::WrittenOut) {
    kr::Variables inputs;
    for (std::size_t i = 0; i <= values.size(); ++i) inputs.push_back(kr::fmatrix());
    block = kr::Subgraph(inputs, transformer_block(inputs), {.recompute = form == Form::Recomputed});
  }
  const auto x = kr::fmatrix("x");
  kr::Variable y = x;
  for (auto own = weights.begin(); own != weights.end(); own += std::ssize(values)) {
    kr::Variables arguments{y};
    arguments.insert(arguments.end(), own, own + std::ssize(values));
    y = block(arguments)[0];
  }
  const auto loss = kr::mean(kr::square(y));
  const auto f = kr::function({x}, has_gradient ? kr::Variables(kr::grad(loss, weights)) : kr::Variables(loss));
  const double before = megabytes_in_use();
  kr::Outputs outputs = f.compile({given.shape()});
  const double ready = kr::bench::seconds_since(start);
  double megabytes = megabytes_in_use() - before;
  for (const kr::Tensor& output : outputs) megabytes -= static_cast<double>(output.bytes().size()) / 1e6;
  return {form, [=]() mutable { f.into(outputs, given); }, ready, megabytes};
}

/// The forms take turns, so that a change in the machine's load affects them all.
void compare(std::int64_t tokens, std::int64_t width, bool has_gradient) {
  constexpr int rounds = 9;
  std::vector<Model> models;
  for (const Form form : {Form::WrittenOut, Form::Subgraph, Form::Recomputed}) {
    if (has_gradient || form != Form::Recomputed) models.push_back(build(tokens, width, has_gradient, form));
  }
  for (int round = 0; round < rounds; ++round) {
    for (Model& model : models) {
      model.step();
      model.seconds_per_call.push_back(kr::bench::mean_seconds_per_call(model.step, 0.2));
    }
  }
  for (Model& model : models) {
    constexpr std::array names{"written out", "subgraph", "recomputed"};
    std::ranges::sort(model.seconds_per_call);
    fmt::print("{:6} {:5} {:8} {:11} {:8.2f} {:8.2f} {:9.1f}\n", tokens, width, has_gradient ? "gradient" : "value",
               names.at(static_cast<std::size_t>(model.form)), model.seconds_until_ready,
               1e3 * model.seconds_per_call[rounds / 2], model.megabytes);
  }
}

}  // namespace

int main() {
  kr::config().cache = false;
  fmt::print("tokens width {:20}  ready s  call ms memory MB\n", "");
  for (const auto& [tokens, width] : {std::pair(24, 32), std::pair(200, 96)}) {
    for (const bool has_gradient : {false, true}) compare(tokens, width, has_gradient);
  }
}
