// Wrote tests/recorded_files/version_1, when it was linked with Kroton 0.1.0 (commit a4e0286):
//
//     record_version_1 tests/recorded_files/version_1
//
// It is kept to show what those files compute. Never write them again: they stand for the files that users have.

#include <kroton/io.h>
#include <kroton/kroton.h>
#include <kroton/nn.h>

#include <cmath>

namespace kroton {
namespace {

namespace fs = std::filesystem;

/// Distinct numbers between -2 and 2, none of them near 0.
Tensor sample(const Shape& shape, DType dtype = DType::Float64) {
  std::vector<double> values(shape.element_count());
  for (std::size_t i = 0; i < values.size(); ++i)
    values[i] = (i % 3 == 1 ? -1 : 1) * (1.05 + 0.9 * std::sin(1.0 + 2.3 * static_cast<double>(i)));
  return array(values).reshape(shape).astype(dtype);
}

/// Every input has a default, so that the file holds its own arguments.
class Recording {
 public:
  Variable argument(const Tensor& value, const std::string& name) {
    const Variable variable = input({value.dtype(), std::vector<std::int64_t>(value.ndim(), unknown)}, name);
    inputs_.emplace_back(variable, InOptions{.value = value});
    return variable;
  }

  /// The values of two calls go beside the function, as "call.output".
  void save(const fs::path& stem, const Variables& outputs, const Updates& updates = {}) const {
    const Function recorded =
        function(inputs_, outputs, {.updates = updates, .name = stem.filename(), .mode = Mode::FastCompile});
    save_function(stem.string() + ".safetensors", recorded);
    TensorFile values;
    for (int call = 0; call < 2; ++call) {
      const Outputs got = recorded();
      for (std::size_t i = 0; i < got.size(); ++i)
        values.tensors[std::to_string(call) + "." + std::to_string(i)] = got[i];
    }
    save_safetensors(stem.string() + ".values.safetensors", values);
  }

 private:
  List<In> inputs_;
};

void record_elementwise(const fs::path& folder) {
  Recording recording;
  const Variable x = recording.argument(sample({5}), "x");
  const Variable y = recording.argument(array({0.3, 0.85, 0.5, 0.1, 0.65}), "y");
  const Variable odd = recording.argument(array({0.5, std::nan(""), -HUGE_VAL, 2.5, -1.5}), "odd");
  const Variable i = recording.argument(array<std::int32_t>({7, -7, 12, 0, 3}), "i");
  const Variable j = recording.argument(array<std::int32_t>({2, 3, -5, 4, 3}), "j");
  Variables outputs{x + y,
                    x - y,
                    x * y,
                    x / y,
                    -x,
                    pow(y, x),
                    atan2(x, y),
                    maximum(x, y),
                    minimum(x, y),
                    fmod(x, y),
                    mod(x, y),
                    floor_div(x, y),
                    mod(i, j),
                    floor_div(i, j),
                    clip(x, -0.5, y),
                    abs(x),
                    sign(x),
                    square(x),
                    sqrt(y),
                    cbrt(x),
                    reciprocal(x),
                    exp(x),
                    exp2(x),
                    expm1(x),
                    log(y),
                    log2(y),
                    log10(y),
                    log1p(y),
                    sin(x),
                    cos(x),
                    tan(y),
                    asin(y),
                    acos(y),
                    atan(x),
                    sinh(x),
                    cosh(x),
                    tanh(x),
                    asinh(x),
                    acosh(y + 1),
                    atanh(y),
                    erf(x),
                    erfc(x),
                    erfinv(y),
                    lgamma(y),
                    digamma(y),
                    grad(sum(digamma(y)), y),
                    sigmoid(x),
                    softplus(x),
                    logaddexp(x, y),
                    softsign(x),
                    relu(x),
                    y / (1 + exp(x)),
                    floor(odd),
                    ceil(odd),
                    trunc(odd),
                    rint(odd),
                    round(odd),
                    isnan(odd),
                    isinf(odd),
                    isfinite(odd),
                    (i < j),
                    i <= j,
                    (i > j),
                    i >= j,
                    i == j,
                    i != j,
                    i & j,
                    i | j,
                    bitwise_xor(i, j),
                    ~i,
                    where(x > 0, x, y),
                    grad(sum(where(x > 0, sqrt(x), 0)), x),
                    exp(cast(x, DType::Float32))};
  for (const DType dtype : all_dtypes) outputs.push_back(cast(100 * x, dtype));
  recording.save(folder / "elementwise", outputs);
}

void record_arrays(const fs::path& folder) {
  Recording recording;
  const Variable x = recording.argument(sample({2, 3}), "x"), cube = recording.argument(sample({2, 3, 4}), "cube");
  const Variable picks = recording.argument(array<std::int64_t>({1, 0, 1}), "picks");
  const Variable row = recording.argument(sample({3}), "row"), others = grad(prod(row), row);
  recording.save(folder / "arrays", {dimshuffle(x, {1, 'x', 0}),
                                     reshape(cube, {-1, 6}),
                                     reshape(x, {3, 2}),
                                     broadcast_to(row, {2, 3}),
                                     sum_to(x, {1, 3}),
                                     sum(cube, {{0, 2}, true}),
                                     prod(x, {1}),
                                     max(x, {0}),
                                     min(x),
                                     all(x > 0, {0}),
                                     any(x < 0, {0}),
                                     argmax(x, {1}),
                                     logsumexp(x, {1}),
                                     softmax(x),
                                     log_softmax(x),
                                     var(x, {1}),
                                     shape(cube, 2),
                                     argsort(x),
                                     sort(x, {0}),
                                     concatenate({x, 2 * x}, {1}),
                                     zeros_like(x),
                                     ones_like(picks),
                                     arange(shape(x, 1)),
                                     specify_shape(x, {2, 3}),
                                     pad(x, {{1, 0}, {0, 2}}, {-HUGE_VAL}),
                                     x[x > 0],
                                     cube(picks, slice(none, none, -1), picks),
                                     cube(1, newaxis, slice(1, 3)),
                                     set_subtensor(x(slice(), slice(none, none, 2)), 9),
                                     inc_subtensor(x[picks], row),
                                     cumsum(x, {1}),
                                     grad(sum(square(cumsum(x, {1}))), x),
                                     grad(sum(prod(x, {1})), x),
                                     grad(sum(square(grad(sum(prod(x, {1})), x))), x),
                                     grad(sum(where(others > 0, sqrt(others), 0)), row),
                                     categorical_crossentropy(abs(x), picks[slice(0, 2)]),
                                     grad(sum(square(set_subtensor(x[0], row * x[1]))), x),
                                     assert_that(x, sum(x) > 0, "the sum is positive"),
                                     print(picks, "picks")});
}

void record_products(const fs::path& folder) {
  Recording recording;
  const Variable a = recording.argument(sample({3, 3}), "a"), b = recording.argument(sample({3, 2}), "b");
  const Variable batch = recording.argument(sample({2, 2, 3}), "batch");
  const Variable holed = recording.argument(array({{1.0, 2.0, 3.0}, {std::nan(""), HUGE_VAL, 1.0}}), "holed");
  const Variable positive = dot(a, transpose(a)) + eye(3);
  const Eigenpairs pairs = eigh(positive);
  recording.save(folder / "products",
                 {dot(a, b), matmul(batch, b), einsum("bij,jk->kb", {batch, b}), solve(a, b), solve_triangular(a, b),
                  solve_triangular(a, b, {.lower = true}), cholesky(positive), det(a), logabsdet(a), grad(det(a), a),
                  pairs.values, pairs.vectors, grad(sum(where(isfinite(dot(holed, b)), dot(holed, b), 0)), b)});
}

void record_images(const fs::path& folder) {
  Recording recording;
  const Variable image = recording.argument(sample({1, 4, 6, 5}), "image");
  const Variable filter = recording.argument(sample({2, 2, 2, 3}), "filter");
  const Variable convolved =
      conv2d(image, filter, {.stride = {1, 2}, .padding = {0, 1}, .dilation = {2, 1}, .groups = 2});
  const Variable pooled = max_pool2d(image, {.window = {3, 2}, .stride = {2, 1}});
  const Variable of_roots = conv2d(sqrt(image + 1.7), filter, {.groups = 2});
  const Variable masked = sum(where(isnan(of_roots), 0, of_roots));
  const Variable of_image = grad(sum(square(convolved)), image);
  recording.save(folder / "images",
                 {convolved, of_image, grad(sum(square(convolved)), filter), pooled, grad(sum(square(pooled)), image),
                  avg_pool2d(image), grad(masked, filter), grad(sum(where(convolved > 0, convolved, 0)), image),
                  grad(sum(where(of_image > 0, sqrt(of_image), 0)), image)});
}

void record_loops(const fs::path& folder) {
  Recording recording;
  const Variable rows = recording.argument(sample({5, 2}), "rows"), first = recording.argument(sample({2}), "first");
  const auto body = [](const ScanStep& at) {
    const Variable next = tanh(at.states[0] * at.slices[0] + at.states[1]);
    return StepResults{.next = {next, at.states[0]}, .collect = {sum(next) * at.number}};
  };
  const ScanResults plain = scan({.sequences = {rows}, .states = {first, -first}}, body);
  const ScanResults reversed = scan({.sequences = {rows}, .states = {first, first}, .go_backwards = true}, body);
  const ScanResults truncated = scan({.sequences = {rows}, .states = {first, 2 * first}, .truncate_gradient = 2}, body);
  const ScanResults sparing = scan({.sequences = {rows}, .states = {first, 3 * first}, .checkpoint_every = 2}, body);
  const ScanResults stopped = scan({.states = {first}, .steps = 20}, [](const ScanStep& at) {
    return StepResults{.next = {2 * at.states[0]}, .until = max(at.states[0]) > 10};
  });
  const Variable nested = map(
      [](const Variable& row) {
        return foldl([](const Variable& sum, const Variable& x) { return ifelse(x > 0, sum + x, sum * x); }, row,
                     constant(1.0));
      },
      rows);
  const std::vector<Variable> chosen = ifelse(sum(first) > 100, {first, rows}, {sin(first), rows[slice(1, 3)]});
  recording.save(folder / "loops", {plain.states[0], plain.collected[0], grad(sum(plain.collected[0]), rows),
                                    reversed.last[1], truncated.last[0], grad(sum(truncated.last[0]), rows),
                                    sparing.last[0], grad(sum(sparing.last[0]), first), stopped.states[0],
                                    stopped.steps, nested, grad(sum(nested), rows), chosen[0], chosen[1]});
}

/// The test has this op too.
ExternalOp reversal() {
  return ExternalOp({.name = "reversal",
                     .results_like = [](const Variables& inputs) { return inputs; },
                     .compute =
                         [](std::span<const Tensor> inputs, std::span<Tensor> results) {
                           std::ranges::reverse_copy(inputs[0].data<double>(), results[0].data<double>().begin());
                         }});
}

void record_state(const fs::path& folder) {
  Recording recording;
  const Variable x = recording.argument(sample({3}), "x");
  const Shared total = shared(array({1.0, 2.0, 3.0}), "total");
  RandomStreams streams(7);
  recording.save(
      folder / "state",
      {total, reversal()(x + total)[0], streams.bits({2}), streams.uniform({3}), streams.normal({3}),
       streams.bernoulli({8}, 0.4), streams.integers({3}, -5, 50), streams.categorical(abs(x)), streams.permutation(5)},
      {{total, total * x}});
}

void record_training(const fs::path& folder) {
  nn::Initializer init(3);
  const nn::Sequential model{nn::Linear(init, 3, 4), nn::BatchNorm(init, 4), nn::relu, nn::Dropout(init, 0.3),
                             nn::Linear(init, 4, 2)};
  Recording recording;
  const Variable x = recording.argument(sample({6, 3}, DType::Float32), "x");
  const Variable loss = mean(square(model(x, nn::training) - 1));
  recording.save(folder / "training", {loss}, nn::SGD(model.parameters(), {.rate = 0.1}).minimize(loss));
}

/// The test builds the same run, from another seed.
void record_checkpoint(const fs::path& folder) {
  nn::Initializer init(5, DType::Float64);
  const nn::Sequential model{nn::Linear(init, 3, 4), nn::BatchNorm(init, 4), nn::relu, nn::Dropout(init, 0.3),
                             nn::Linear(init, 4, 2)};
  const nn::Adam adam(model.parameters(), {.rate = 0.05});
  RandomStreams noise(11);
  const Shared examples = shared(std::int64_t{0});
  const Variable x = dmatrix("x"), draw = noise.bits({2});
  const auto step_in = [&](auto phase) {
    const Variable loss = mean(square(model(x, phase) - 1));
    Updates updates = adam.minimize(loss);
    updates.emplace_back(examples, examples + shape(x, 0));
    return function({x}, {loss, draw, examples}, {.updates = updates, .mode = Mode::FastCompile});
  };
  const Tensor batch = sample({6, 3});
  const Function train = step_in(nn::training);
  for (int step = 0; step < 3; ++step) train(batch);
  save_checkpoint(folder / "checkpoint.safetensors",
                  {{"model", model}, {"optimizer", adam}, {"noise", noise}, {"examples", examples}},
                  {.metadata = {{"epoch", "3"}}});

  // How the run goes on. Without dropout, that does not depend on how a later version turns bits into a mask.
  TensorFile values{{{"batch", batch}}};
  const Function tune = step_in(nn::evaluation);
  for (int call = 0; call < 3; ++call) {
    const Outputs got = tune(batch);
    for (std::size_t i = 0; i < got.size(); ++i)
      values.tensors[std::to_string(call) + "." + std::to_string(i)] = got[i];
  }
  save_safetensors(folder / "checkpoint.values.safetensors", values);
}

}  // namespace
}  // namespace kroton

int main(int argc, char** argv) {
  using namespace kroton;
  if (argc != 2) return 2;
  for (const auto record : {record_elementwise, record_arrays, record_products, record_images, record_loops,
                            record_state, record_training, record_checkpoint})
    record(argv[1]);
}
