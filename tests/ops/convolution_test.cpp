// Convolutions, pooling and padding: their values, derivatives, batches and mistakes.

#include "support/exactness.h"
#include "support/random_data.h"
#include "support/targets.h"

namespace kroton::testing {
namespace {

Tensor row_image(const std::vector<double>& values) { return doubles(values).reshape({1, 1, 1, std::ssize(values)}); }

/// Smooth, and not a polynomial, so that no derivative vanishes.
Variable cost_of(const Variable& y) { return sum(sin(y)); }

Variable random_constant(Random& random, const Shape& shape) {
  return constant(random.fractions(shape, DType::Float64, 1));
}

TEST_CASE("conv1d slides an unflipped filter along a signal") {
  IN_EVERY_MODE();
  const Variable x = dtensor3("x"), w = dtensor3("w");
  const auto signal = [](const std::vector<double>& values) { return doubles(values).reshape({1, 1, -1}); };
  check_values({{x, signal({1, 2, 3, 4})}, {w, signal({1, 10})}},
               {
                   {conv1d(x, w), signal({21, 32, 43})},
                   {conv1d(x, w, {.stride = 2, .padding = 1}), signal({10, 32, 4})},
                   {conv1d(x, w, {.dilation = 3}), signal({41})},
                   {conv1d(reshape(x, {1, 2, 2}), reshape(w, {2, 1, 1}), {.groups = 2}),
                    doubles({1, 2, 30, 40}).reshape({1, 2, 2})},
                   {conv1d(cast(x, DType::UInt8), cast(w, DType::Int8)), signal({21, 32, 43})},
                   {grad(sum(conv1d(x, w)), x), signal({1, 11, 11, 10})},
               });
}

TEST_CASE("conv_transpose2d stamps the filter at each element") {
  IN_EVERY_MODE();
  const Variable x = dtensor4("x"), w = dtensor4("w");
  check_values(
      {{x, row_image({1, 10})}, {w, row_image({1, 2, 3})}},
      {
          {conv_transpose2d(x, w), row_image({1, 12, 23, 30})},
          {conv_transpose2d(x, w, {.stride = 2}), row_image({1, 2, 13, 20, 30})},
          {conv_transpose2d(x, w, {.stride = 2, .padding = {0, 1}, .output_padding = {0, 1}}),
           row_image({2, 13, 20, 30})},
          {conv_transpose2d(x, w, {.dilation = 2}), row_image({1, 10, 2, 20, 3, 30})},
          {conv_transpose2d(reshape(x, {1, 2, 1, 1}), reshape(concatenate({w, -w}), {2, 3, 1, 1}), {.groups = 2}),
           doubles({1, 2, 3, -10, -20, -30}).reshape({1, 6, 1, 1})},
      });
}

TEST_CASE("A convolution's types know what its operands' do") {
  const Variable x = input({DType::UInt8, {unknown, 4, 9, unknown}}), w = input({DType::Float32, {6, 2, 3, 3}});
  const Variable y = conv2d(x, w, {.stride = 2, .padding = 1, .groups = 2});
  check_type(y, "float32[?, 6, 5, ?]");
  check_type(grad(sum(y), w), "float32[6, 2, 3, 3]");
  check_type(conv_transpose2d(y, w, {.stride = 2, .padding = 1, .groups = 2}), "float32[?, 4, 9, ?]");
  check_type(max_pool2d(x, {.window = 3}), "uint8[?, 4, 3, ?]");
  check_type(avg_pool2d(y), "float32[?, 6, 2, ?]");
  check_type(pad(w, {{1, 2}}), "float32[9, 5, 6, 6]");
}

TEST_CASE("Max pooling passes NaN on, and gives the gradient to the first of ties") {
  IN_EVERY_MODE();
  const Variable x = dmatrix("x");
  const Variable pooled = max_pool2d(x), overlapping = max_pool2d(x(slice(), slice(0, 3)), {.stride = 1});
  check_values({{x, array({{1., 5., 5., not_a_number, -infinity, -infinity},  //
                           {5., 2., 5., not_a_number, -infinity, -infinity}})}},
               {
                   {pooled, array({{5., not_a_number, -infinity}})},
                   {grad(sum(pooled), x), array({{0., 1., 0., 1., 1., 0.}, {0., 0., 0., 0., 0., 0.}})},
                   {grad(sum(overlapping), x), array({{0., 2., 0., 0., 0., 0.}, {0., 0., 0., 0., 0., 0.}})},
               });
}

TEST_CASE("A pooling graph's size does not depend on the window's") {
  const Variable x = dmatrix("x");
  const auto lines = [&](int window) {
    return std::ranges::count(debugprint(grad(sum(max_pool2d(x, {.window = window, .stride = 1})), x)), '\n');
  };
  CHECK(lines(50) == lines(2));
}

TEST_CASE("pad surrounds a tensor with a value") {
  IN_EVERY_MODE();
  const Variable m = dmatrix("m"), n = lscalar("n");
  check_values(
      {{m, array({{1., 2.}})}, {n, std::int64_t{2}}},
      {
          {pad(m, {{0, 1}, {2, 0}}), array({{0., 0., 1., 2.}, {0., 0., 0., 0.}})},
          {pad(m, {{1, 0}}, {.value = 7}), array({{7., 7., 7.}, {7., 1., 2.}})},
          {pad(m[0], {{n, shape(m, 0)}}), doubles({0, 0, 1, 2, 0})},
          {pad(m[0][slice(0, 0)], {{1, 1}}, {.value = -infinity}), doubles({-infinity, -infinity})},
          {pad(cast(m[0], DType::Int8), {{1, 0}}, {.value = -infinity}), integers({-128, 1, 2}).astype(DType::Int8)},
          {pad(m[0] > 1, {{0, 1}}, {.value = 1}), bools({0, 1, 1})},
          {pad(m(0, 0), {{1, 1}}), 1.0},
          {grad(sum(pad(m[0], {{n, 1}}) * arange(5)), m), array({{2., 3.}})},
      });
}

TEST_CASE("Derivatives of the first three orders match finite differences") {
  const ScopedConfig in_mode(GENERATE(as<std::string>(), "mode=FAST_RUN", "mode=FAST_COMPILE"));
  Random random(1);
  const Variable both = dvector("both");
  const Variable x = reshape(both[slice(0, 40)], {1, 2, 5, 4}), w = reshape(both[slice(40, 48)], {2, 1, 2, 2});
  const std::vector<Variable> results{
      conv2d(x, w, {.stride = {2, 1}, .padding = 1, .dilation = {1, 2}, .groups = 2}),
      conv_transpose2d(x, w, {.stride = 2, .padding = 1, .output_padding = {1, 0}}),
      max_pool2d(x, {.window = {3, 2}, .stride = {2, 1}}),
      avg_pool2d(pad(x, {{0, 1}}), {.window = {2, 3}, .stride = {3, 1}}),
  };
  const Tensor at = random.fractions({48}, DType::Float64, 1);
  for (const Variable& result : results) {
    const Variable direction = random_constant(random, {48}), step = dscalar("step");
    Variables orders{cost_of(result)};
    while (orders.size() < 4) orders.push_back(dot(grad(orders.back(), both), direction));
    const Function along = function({step}, clone_replace(orders, {{both, at + step * direction}}));

    constexpr double h = 1e-6;
    const Outputs behind = along(-h), here = along(0.0), ahead = along(h);
    for (int order = 1; order <= 3; ++order) {
      const double slope = (ahead[order - 1].item<double>() - behind[order - 1].item<double>()) / (2 * h);
      INFO(result.node().op().name() << ", order " << order);
      CHECK(std::abs(here[order].item<double>() - slope) < 1e-6 * std::abs(slope));
    }
  }
}

TEST_CASE("What where did not take adds nothing to a convolution's derivatives") {
  IN_EVERY_MODE();
  const Variable x = dtensor4("x"), w = dtensor4("w");
  const Variable y = conv2d(x, w);
  const Variable cost = sum(where(isinf(y), 0, square(y)));
  check_values({{x, row_image({1, 2, infinity})}, {w, row_image({1, 10})}},
               {
                   {grad(cost, w), row_image({42, 84})},
                   {reshape(hessian(cost, w), {2, 2}), array({{2., 4.}, {4., 8.}})},
                   {grad(sum(y), w), row_image({3, infinity})},
               });
  check_values({{x, row_image({1, 2, 3})}, {w, doubles({2, infinity}).reshape({2, 1, 1, 1})}},
               {{grad(cost, x), row_image({8, 16, 24})}});
}

TEST_CASE("A batch of convolutions gives what each gives alone") {
  const auto [batches_x, batches_w] = GENERATE(std::pair(true, false), std::pair(false, true), std::pair(true, true));
  const Mode mode = GENERATE(Mode::FastRun, Mode::FastCompile);
  Random random(2);
  const Variable x = dtensor4("x"), w = dtensor4("w");
  const Variable y = conv2d(x, w, {.stride = {1, 2}, .padding = 1, .groups = 2});
  const Variable pooled = max_pool2d(pad(y, {{1, 0}}), {.stride = 1});
  const Variables outputs{y, Lop(y, x, y), Lop(y, w, y), pooled, Lop(pooled, x, pooled)};

  const Variable xs = input({DType::Float64, {unknown, 2, 4, 3, 5}}),
                 ws = input({DType::Float64, {unknown, 6, 2, 2, 3}});
  const Tensor all_x = random.whole_numbers({3, 2, 4, 3, 5}, DType::Float64);
  const Tensor all_w = random.whole_numbers({3, 6, 2, 2, 3}, DType::Float64);
  Replacements batches;
  if (batches_x) batches.emplace_back(x, xs);
  if (batches_w) batches.emplace_back(w, ws);
  const Function batched =
      function({x, w, xs, ws}, vectorize(outputs, batches), {.on_unused_input = Policy::Ignore, .mode = mode});
  const Function alone = reference_function({x, w}, outputs);
  const auto item = [](const Tensor& batch, int index) { return constant(batch)[index].eval(); };

  const Outputs together = batched(item(all_x, 0), item(all_w, 0), all_x, all_w);
  const Outputs of_none =
      batched(item(all_x, 0), item(all_w, 0), Tensor::zeros({0, 2, 4, 3, 5}), Tensor::zeros({0, 6, 2, 2, 3}));
  for (int index = 0; index < 3; ++index) {
    const Outputs expected = alone(item(all_x, batches_x ? index : 0), item(all_w, batches_w ? index : 0));
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      CHECK(difference(item(together[i], index), expected[i]).empty());
      Shape empty = together[i].shape();
      empty[0] = 0;
      CHECK(of_none[i].shape() == empty);
    }
  }
}

TEST_CASE("Empty batches, channels and images give empty results or zeros") {
  IN_EVERY_MODE();
  const Variable x = dtensor4("x"), w = dtensor4("w");
  const Variable y = max_pool2d(conv2d(x, w, {.padding = 2}));
  const Function f = function({x, w}, {y, grad(sum(y), x), grad(sum(y), w)});
  const std::vector<std::array<Shape, 3>> shapes{
      {Shape{0, 2, 4, 4}, Shape{3, 2, 3, 3}, Shape{0, 3, 3, 3}},
      {Shape{2, 0, 4, 4}, Shape{3, 0, 3, 3}, Shape{2, 3, 3, 3}},
      {Shape{2, 2, 4, 4}, Shape{0, 2, 3, 3}, Shape{2, 0, 3, 3}},
      {Shape{2, 2, 0, 4}, Shape{3, 2, 3, 3}, Shape{2, 3, 1, 3}},
  };
  for (const auto& [image, filter, pooled] : shapes) {
    const Outputs got = f(counting(image), counting(filter));
    check_close(got[0], Tensor::zeros(pooled));
    check_close(got[1], Tensor::zeros(image));
    check_close(got[2], Tensor::zeros(filter));
  }
}

TEST_CASE("Bad geometry throws where it is written") {
  const Variable x = input({DType::Float64, {2, 4, 5, 5}}, "x"), w = input({DType::Float64, {6, 4, 3, 3}}, "w");
  CHECK_ERROR_HERE(conv2d(x[0], w), ShapeError, "conv2d", "must have 4 axes", "batch, channel");
  CHECK_ERROR_HERE(conv2d(x, w[0]), ShapeError, "must have 4 axes", "output channel");
  CHECK_ERROR_HERE(conv1d(x, w), ShapeError, "conv1d", "x (float64[2, 4, 5, 5]) must have 3 axes");
  CHECK_ERROR_HERE(conv2d(x, w, {.stride = {1, 0}}), ValueError, "the stride must be at least 1, not 0");
  CHECK_ERROR_HERE(conv2d(x, w, {.padding = -1}), ValueError, "the padding must be at least 0, not -1");
  CHECK_ERROR_HERE(conv1d(x[0], w[0], {.dilation = 0}), ValueError, "conv1d", "dilation");
  CHECK_ERROR_HERE(conv2d(x, w, {.groups = 0}), ValueError, "groups");
  CHECK_ERROR_HERE(conv2d(x, w, {.groups = 4}), ShapeError, "6 filters do not divide into 4 groups");
  CHECK_ERROR_HERE(conv2d(x, w, {.groups = 2}), ShapeError, "4 channels", "8 in all", "w (float64[6, 4, 3, 3])");
  CHECK_ERROR_HERE(conv2d(x, w, {.padding = 1, .dilation = 4}), ShapeError, "spans 9", "7, padding included");
  CHECK_ERROR_HERE(conv2d(x, zeros({6, 4, 0, 3})), ShapeError, "no rows");
  CHECK_ERROR_HERE(conv2d(x, w, {.padding = std::numeric_limits<int>::max()}), ShapeError, "2^48");

  CHECK_ERROR_HERE(conv_transpose2d(x, w), ShapeError, "conv_transpose2d", "4 channels, but the filter takes 6");
  CHECK_ERROR_HERE(conv_transpose2d(x, w, {.output_padding = 1}), ValueError, "less than the stride");
  CHECK_ERROR_HERE(conv_transpose2d(x, w, {.output_padding = -1}), ValueError, "output padding");
  CHECK_ERROR_HERE(conv_transpose2d(x, w, {.padding = 4}), ShapeError, "padding would leave an extent of -1");

  CHECK_ERROR_HERE(max_pool2d(flatten(x)), ShapeError, "max_pool2d", "rows and columns");
  CHECK_ERROR_HERE(max_pool2d(x, {.window = 0}), ValueError, "window");
  CHECK_ERROR_HERE(max_pool2d(x, {.window = 50000}), ValueError, "2^31");
  CHECK_ERROR_HERE(avg_pool2d(x, {.stride = -1}), ValueError, "avg_pool2d", "stride");
  CHECK_ERROR_HERE(avg_pool2d(x, {.window = {2, 6}}), ShapeError, "spans 6", "extent of 5", "x (float64[2, 4, 5, 5])");

  CHECK_ERROR_HERE(pad(x, {{1, 1}, {1, 1}}), ShapeError, "pad", "each axis", "not 2");
  CHECK_ERROR_HERE(pad(x, {{1, -2}}), ValueError, "-2 is negative");
  CHECK_ERROR_HERE(pad(x, {{1, std::numeric_limits<std::int64_t>::max()}}), ShapeError, "2^48");
  CHECK_ERROR_HERE(pad(x, {{0.5, 1}}), TypeError, "pad");
}

TEST_CASE("Bad geometry that only the call shows throws there, with free extents too") {
  IN_EVERY_MODE();
  const Variable x = dtensor4("x"), w = dtensor4("w");
  const Function f = function({x, w}, grad(sum(max_pool2d(conv2d(x, w))), w));
  for (const std::int64_t side : {4, 5}) f(counting({1, side, side, side}), counting({2, side, 3, 3}));
  CHECK_ERROR(f(counting({1, 2, 4, 4}), counting({2, 3, 3, 3})), ShapeError, "conv2d", "2 channels", "takes 3");
  CHECK_ERROR(f(counting({1, 2, 2, 4}), counting({2, 2, 3, 3})), ShapeError, "conv2d", "x (float64[1, 2, 2, 4])");
  CHECK_ERROR(f(counting({1, 2, 3, 4}), counting({2, 2, 3, 3})), ShapeError, "max_pool2d", "spans 2");
}

TEST_CASE("An infinite weight or gradient reaches only the pixels that it has terms for") {
  const Variable y = dtensor4("y"), w = dtensor4("w");
  const Variable image =
      conv_transpose2d(y, w, {.stride = GENERATE(1, 2, 3), .padding = 1, .dilation = GENERATE(1, 2)});
  Tensor outputs = Tensor::ones({2, 9, 6, 7}), weights = Tensor::ones({9, 10, 3, 3});
  weights.data<double>()[0] = infinity;
  outputs.data<double>()[500] = infinity;
  const Tensor expected = function({y, w}, image, {.mode = Mode::FastCompile})(outputs, weights)[0];
  CHECK(std::ranges::none_of(expected.data<double>(), [](double x) { return std::isnan(x); }));
  check_close(function({y, w}, image)(outputs, weights)[0], expected);
}

}  // namespace
}  // namespace kroton::testing
