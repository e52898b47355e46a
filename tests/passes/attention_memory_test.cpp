// The working memory of attention over many tokens, which follows from tiling regions and from no pattern of its own.

#include <kroton/nn.h>

#include "support/heap.h"
#include "support/listings.h"

namespace kroton::testing {
namespace {

using V = const Variable&;

constexpr std::int64_t tokens = 8192, heads = 4, depth = 64;

Variable by_hand(V q, V k, V v) {
  const Variable scores = matmul(q, matrix_transpose(k)) / 8;
  const Variable raised = exp(scores - max(scores, {.axis = -1, .keepdims = true}));
  return matmul(raised / sum(raised, {.axis = -1, .keepdims = true}), v);
}

/// What compiling for these shapes sets aside, beyond the outputs. That includes the code.
double working_megabytes(const List<In>& inputs, const Variables& outputs, const std::vector<Shape>& shapes) {
  // Each thread has blocks of its own.
  const ScopedConfig settings("threads=2");
  const Function f = function(inputs, outputs, {.mode = Mode::FastRun});
  const std::int64_t before = heap_bytes_in_use();
  f.compile(shapes);
  return static_cast<double>(heap_bytes_in_use() - before) / 1e6;
}

TEST_CASE("Attention over 8,192 tokens, and its gradient, each take under 100 MB") {
  const std::vector<Variable (*)(V, V, V)> spellings{
      [](V q, V k, V v) { return nn::attention(q, k, v); },
      [](V q, V k, V v) { return nn::attention(q, k, v, {.causal = true}); }, by_hand};
  for (const auto& attend : spellings) {
    CAPTURE(&attend - spellings.data());
    const Variable q = ftensor3("q"), k = ftensor3("k"), v = ftensor3("v"), y = attend(q, k, v);
    const std::vector<Shape> shapes(3, Shape{heads, tokens, depth});
    const double forward = working_megabytes({q, k, v}, y, shapes);
    // A block of scores is megabytes, so less would mean that the memory is not being measured.
    CHECK(forward > 2);
    CHECK(forward < 20);
    CHECK(working_megabytes({q, k, v}, grad(sum(square(y)), Variables{q, k, v}), shapes) < 50);

    nn::Initializer init;
    const nn::Linear to_q(init, 256, 256), to_k(init, 256, 256), to_v(init, 256, 256), out(init, 256, 256);
    const Variable x = fmatrix("x");
    const auto split = [](V rows) { return transpose(reshape(rows, {-1, heads, depth}), {1, 0, 2}); };
    const Variable joined =
        reshape(transpose(attend(split(to_q(x)), split(to_k(x)), split(to_v(x))), {1, 0, 2}), {-1, 256});
    const Variable z = tanh(out(joined)), loss = sum(square(z - mean(z, {.axis = 0})));
    const Variables parameters{x, to_q.weight, to_k.weight, to_v.weight, out.weight, to_q.bias, out.bias};
    CHECK(working_megabytes({x}, z, {{tokens, 256}}) < 100);
    CHECK(working_megabytes({x}, grad(loss, parameters), {{tokens, 256}}) < 100);
  }
}

TEST_CASE("Attention over shared variables does not cache its scores") {
  const Shared tokens_in = shared(Tensor::zeros({heads, tokens, depth}, DType::Float32));
  CHECK(working_megabytes({}, nn::attention(tokens_in, tokens_in, tokens_in), {}) < 20);
}

TEST_CASE("Distances between all pairs are not stored whole either") {
  const Variable x = fmatrix("x");
  const Variable distances = sum(square(expand_dims(x, 1) - x), {.axis = -1});
  CHECK(working_megabytes({x}, dot(softmax(-distances), x), {{4096, 8}}) < 40);  // One table has 67.
}

TEST_CASE("A block is no larger than its whole array, however narrow another array of the region is") {
  const Variable x = fmatrix("x"), y = fmatrix("y"), w = fmatrix("w");
  const List<In> inputs{{x, {.free_axes = {0}}}, {y, {.free_axes = {0}}}, {w, {.free_axes = {0}}}};
  CHECK(working_megabytes(inputs, by_hand(by_hand(x, y, y), w, w), {{10, 8}, {2, 8}, {300'000, 8}}) < 100);
}

TEST_CASE("A table is computed again only from the side of a branch that was taken, and from unchanged inputs") {
  const Variable x = fmatrix("x");
  const auto result_of = [&](V output) {
    return function({x}, output, {.mode = Mode::FastRun})(Tensor::ones({3000, 8}, DType::Float32))[0];
  };
  const Variable table = dot(x, transpose(x));
  check_close(result_of(max(ifelse(max(table) > 0, table + 1, table * 2))), 9.F);

  // The scatter could take over the memory of `doubled`, once the table has been computed from it.
  const Variable doubled = exp(x - 1) * 2, pairs = dot(doubled, transpose(doubled));
  const Variable changed = set_subtensor(doubled[0], max(pairs));
  check_close(result_of(max(abs(pairs - max(changed)))), 0.F);
}

TEST_CASE("The two names switch off a region's blocking and its threading") {
  const Variable q = ftensor3("q");
  const auto without = [&](const std::vector<std::string>& names) {
    const Function f = function({q}, by_hand(q, q, q), {.mode = Mode::FastRun, .disable_rewrites = names});
    f.compile({{4, 1024, 16}});
    return std::pair(has_kernel(f, "in blocks: "), has_kernel(f, " parts: "));
  };
  CHECK(without({}) == std::pair(true, true));
  CHECK(without({"splitting by rows"}) == std::pair(true, false));
  CHECK_FALSE(without({"grouping by rows"}).first);
}

}  // namespace
}  // namespace kroton::testing
