#include <kroton/nn.h>

#include "support/near.h"

using namespace kroton;
using namespace kroton::testing;

TEST_CASE("Linear works along the last axis of any rank") {
  IN_EVERY_MODE();
  nn::Initializer init(0, DType::Float64);
  const nn::Linear linear(init, 3, 2), unbiased(init, 3, 2, {.bias = false});
  for (const nn::Linear& layer : {linear, unbiased}) layer.weight.set_value(counting({2, 3}));
  linear.bias.set_value(doubles({10, 20}));
  check_values({}, {{linear(doubles({1, 0, -1})), doubles({8, 18})},
                    {unbiased(counting({2, 1, 3})), array({{{5.0, 14.0}}, {{14.0, 50.0}}})}});
  CHECK(unbiased.parameters().size() == 1);
}

TEST_CASE("Conv2d starts within its fan-in's bound, and checks its sizes") {
  nn::Initializer init;
  const nn::Conv2d conv(init, 8, 50, {5, 5}, {.groups = 2});
  CHECK(conv.weight.get_value().shape() == Shape{50, 4, 5, 5});
  CHECK_THAT(max(abs(conv.weight)).eval().item<double>(), WithinRel(0.1, 0.01));
  CHECK_ERROR_HERE(conv(init.ones({1, 6, 5, 5})).eval(), ShapeError, "Conv2d: ");
  CHECK_ERROR_HERE(conv(dtensor4("x")), TypeError, "the layer is float32");
  CHECK_ERROR_HERE(nn::Conv2d(init, 3, 4, 1, {.groups = 2}), ValueError, "divide into 2 groups");
  CHECK_ERROR_HERE(nn::Conv2d(init, 3, 4, 0), ValueError, "the kernel is 0");
}

TEST_CASE("Embedding picks rows, and adds up the gradients of a repeated id") {
  IN_EVERY_MODE();
  nn::Initializer init(0, DType::Float64);
  const nn::Embedding embedding(init, 3, 2);
  embedding.weight.set_value(counting({3, 2}));
  const Variable rows = embedding(array<std::uint8_t>({{2, 0, 2}}));
  check_values({}, {{rows, array({{{4.0, 5.0}, {0.0, 1.0}, {4.0, 5.0}}})},
                    {grad(sum(rows), embedding.weight), array({{1.0, 1.0}, {0.0, 0.0}, {2.0, 2.0}})}});
  CHECK_ERROR_HERE(embedding(integers({3})).eval(), IndexError, "Embedding: ");
  CHECK_ERROR_HERE(embedding(integers({-1})).eval(), ValueError, "an id is negative");
  CHECK_ERROR_HERE(embedding(bools({1, 0, 1})), TypeError, "not integers");
}

TEST_CASE("Dropout draws afresh in each call, keeps the mean, and does nothing in evaluation") {
  IN_EVERY_MODE();
  nn::Initializer init;
  const nn::Dropout dropout(init, 0.75), other(init, 0.75);
  const Shared x = shared(init.ones({20'000}), "x");
  const Variable y = dropout(x, nn::training);
  const Function draw = function({}, {y, grad(sum(y), x), other(x, nn::training), dropout(x, nn::training)});
  const Outputs out = draw();
  const auto kept = std::ranges::count(out[0].data<float>(), 4.0F);
  CHECK(kept + std::ranges::count(out[0].data<float>(), 0.0F) == 20'000);
  CHECK(std::abs(kept - 5000) < 250);
  CHECK(out[1] == out[0]);
  CHECK(out[2] != out[0]);
  CHECK(out[3] != out[0]);
  CHECK(draw()[0] != out[0]);
  CHECK(is(dropout(x, nn::evaluation), x));
  CHECK_ERROR_HERE(nn::Dropout(init, 1), ValueError, "the probability is 1");
}

TEST_CASE("Dropout keeps to a probability that is within 2^-24 of 0 or of 1") {
  nn::Initializer init;
  const Variable x = ones({4096}, DType::Float32);
  const auto kept = [&](double probability, std::uint64_t seed) {
    const nn::Dropout dropout(init, probability);
    dropout.state()[0].variable.set_value(array<std::uint64_t>({seed, 0}));
    return sum(dropout(x, nn::training) != 0).eval().item<std::int64_t>();
  };
  // Among the draws of these seeds are a float32 uniform of 0, and a float64 uniform within 2^-26 of 1.
  CHECK(kept(1e-12, 872) == 4096);
  CHECK(kept(0x1p-24, 872) == 4095);
  CHECK(kept(1 - 0x1p-26, 4165) == 1);
}

TEST_CASE("Activations") {
  IN_EVERY_MODE();
  const Variable x = dvector("x");
  const Variable leaky = nn::leaky_relu(x, 0.25), ends = doubles({-infinity, infinity});
  check_values({{x, doubles({-10, 0, 1})}},
               {{leaky, doubles({-2.5, 0, 1})},
                {grad(sum(leaky), x), doubles({0.25, 0.25, 1})},
                {nn::leaky_relu(cast(x, DType::Float32)), floats({-0.1, 0, 1})},
                {nn::gelu(ends), doubles({0, infinity})},
                {grad(sum(nn::gelu(ends)), ends), doubles({0, 1})},
                {nn::gelu(x / 2), doubles({-1.4332578593959695e-6, 0, 0.34573123063700655})},
                {nn::softsign(x), doubles({-10.0 / 11, 0, 0.5})},
                {nn::flatten_each(counting({2, 3, 2})), counting({2, 6})},
                {nn::flatten_each(counting({0, 3, 2})), counting({0, 6})}});
}

TEST_CASE("One-hot rows") {
  IN_EVERY_MODE();
  check_values({}, {{nn::one_hot(integers({1, -1}), 2), floats({0, 1, 0, 0}).reshape({2, 2})},
                    {nn::most_likely(array({{1.0, 3.0, 3.0}})), array({{0.0, 1.0, 0.0}})}});
  CHECK_ERROR_HERE(nn::one_hot(integers({2}), 2).eval(), ValueError, "one_hot: ", "an id is too large");
}

TEST_CASE("Attention weighs values by the softmax of scaled products") {
  IN_EVERY_MODE();
  // Scaled by 1/2, the first query's products are 0 and log 3.
  const Tensor queries = array({{std::log(9.0), 0.0, 0.0, 0.0}, {0.0, 0.0, 0.0, 0.0}});
  const Tensor keys = array({{0.0, 1.0, 0.0, 0.0}, {1.0, 0.0, 0.0, 0.0}});
  const Tensor values = array({{4.0}, {8.0}});
  const Tensor two_heads = array({{{4.0}, {8.0}}, {{0.0}, {4.0}}});
  check_values({}, {{nn::attention(queries, keys, values), array({{7.0}, {6.0}})},
                    {nn::attention(queries, keys, values, {.scale = 1}), array({{7.6}, {6.0}})},
                    {nn::attention(queries, keys, values, {.causal = true}), array({{4.0}, {6.0}})},
                    {nn::attention(queries, keys, values, {bools({0, 1}), true}), array({{0.0}, {8.0}})},
                    {nn::attention(queries, keys, two_heads), array({{{7.0}, {6.0}}, {{3.0}, {2.0}}})}});
  CHECK_ERROR_HERE(nn::attention(queries, keys, values, {.mask = doubles({0, 1})}), TypeError, "is not bool");
}

TEST_CASE("Masked keys and values may hold NaN, and a query may see none") {
  IN_EVERY_MODE();
  nn::Initializer init(0, DType::Float64);
  const Tensor mask = bools({1, 1, 0, 0, 0, 0, 0, 1, 0}).reshape({3, 3});
  const auto padded = [](const Variable& x) { return x + array({{0.0}, {0.0}, {not_a_number}}); };
  const auto attend = [&](const Variables& x) { return nn::attention(x[0], padded(x[1]), padded(x[2]), {mask}); };
  const Variables point{init.normal({3, 2}), init.normal({3, 2}), init.normal({3, 2})};
  CHECK(attend(point)[1].eval() == doubles({0, 0}));
  check_close(attend(point)[2].eval(), point[2][1].eval());
  verify_grad(attend, {point[0].eval(), point[1].eval(), point[2].eval()});
}

TEST_CASE("Losses") {
  IN_EVERY_MODE();
  const Variable logits = constant(array({{0.0, std::log(3.0)}, {1000.0, 0.0}}));
  const Variable x = constant(floats({0.5, -3})), zeros = constant(doubles({0, 0}));
  const Variable sure = constant(doubles({0, -1000}));
  const Variable binary = nn::binary_cross_entropy_with_logits(sure, bools({0, 1}), {nn::Reduction::Sum});
  check_values({}, {{nn::cross_entropy(logits, integers({0, 1})), (std::log(4.0) + 1000) / 2},
                    {nn::cross_entropy(logits, array({{1.0, 0.0}, {0.5, 0.5}}), {nn::Reduction::None}),
                     doubles({std::log(4.0), 500})},
                    {grad(nn::cross_entropy(logits, integers({0, 1})), logits), array({{-0.375, 0.375}, {0.5, -0.5}})},
                    {binary, std::log(2.0) + 1000},
                    {grad(binary, sure), doubles({0.5, -1})},
                    {nn::mse_loss(x, zeros), 4.625F},
                    {nn::l1_loss(x, zeros), 1.75F},
                    {nn::huber_loss(x, zeros, 2, {nn::Reduction::None}), floats({0.125, 4})},
                    {grad(nn::huber_loss(x, zeros, 2), x), floats({0.25, -1})}});
}

TEST_CASE("A loss leaves out what its mask hides, whatever is there") {
  IN_EVERY_MODE();
  const Variable logits = constant(array({{0.0, 0.0}, {not_a_number, infinity}}));
  const Variable loss = nn::cross_entropy(logits, integers({1, -1}), {.mask = bools({1, 0})});
  const Variable x = constant(doubles({3, not_a_number}));
  const Variable squared = nn::mse_loss(x, doubles({1, infinity}), {.mask = bools({1, 0})});
  check_values({}, {{loss, std::log(2.0)},
                    {grad(loss, logits), array({{0.5, -0.5}, {0.0, 0.0}})},
                    {squared, 4.0},
                    {grad(squared, x), doubles({4, 0})},
                    {nn::l1_loss(x, x, {.mask = bools({0, 0})}), 0.0}});
}

TEST_CASE("cross_entropy takes the classes along any axis") {
  IN_EVERY_MODE();
  nn::Initializer init(1, DType::Float64);
  const Variable logits = constant(init.normal({2, 3, 4, 5}, 300)), last = transpose(logits, {0, 2, 3, 1});
  const Variable labels = reshape(arange(40) % 3, {2, 4, 5}), shares = softmax(cos(logits), {1});
  const Variable got = nn::cross_entropy(logits, labels, {.axis = 1}), want = nn::cross_entropy(last, labels);
  const nn::LossOptions each{nn::Reduction::None};
  check_near(got.eval(), want.eval(), 1e-14);
  check_near(grad(got, logits).eval(), grad(want, logits).eval(), 1e-14);
  check_near(nn::cross_entropy(logits, shares, {.reduction = nn::Reduction::None, .axis = -3}).eval(),
             nn::cross_entropy(last, transpose(shares, {0, 2, 3, 1}), each).eval(), 1e-14);
  CHECK_ERROR_HERE(nn::cross_entropy(logits, labels, {.axis = 4}), ShapeError, "cross_entropy: ", "axis 4");
  CHECK_ERROR_HERE(nn::cross_entropy(logits, labels[0], {.axis = 1}), TypeError, "without their class axis");
}

TEST_CASE("cross_entropy leaves out the label that it is told to ignore") {
  IN_EVERY_MODE();
  const Variable logits = constant(array({{0.0, 0.0}, {not_a_number, infinity}, {0.0, std::log(3.0)}}));
  const Tensor labels = integers({1, -100, 0});
  const Variable loss = nn::cross_entropy(logits, labels, {.ignore_index = -100});
  check_values({},
               {{loss, std::log(8.0) / 2},
                {grad(loss, logits), array({{0.25, -0.25}, {0.0, 0.0}, {-0.375, 0.375}})},
                {nn::cross_entropy(logits, labels, {.mask = bools({0, 1, 1}), .ignore_index = -100}), std::log(4.0)},
                {nn::cross_entropy(logits, array<std::uint8_t>({0, 255, 255}), {.ignore_index = 255}), std::log(2.0)},
                {nn::cross_entropy(logits, integers({1, 1, 1}), {.ignore_index = 1}), 0.0}});
  CHECK_ERROR_HERE(nn::cross_entropy(logits, logits, {.ignore_index = 0}), TypeError, "needs integer labels");
}

TEST_CASE("cross_entropy says what to pass for PyTorch's layout and PyTorch's ignored label") {
  IN_EVERY_MODE();
  const Variable logits = ftensor4("logits"), labels = ltensor3("labels");
  const Function f = function({logits, labels}, nn::cross_entropy(logits, labels));
  const Function ignoring = function({logits, labels}, nn::cross_entropy(logits, labels, {.ignore_index = -100}));
  const Tensor images = Tensor::zeros({2, 3, 4, 4}, DType::Float32), pixels = Tensor::zeros({2, 4, 4}, DType::Int64);
  CHECK_ERROR(f(images, pixels), ShapeError, "cross_entropy: ", "{.axis = 1}");
  CHECK_ERROR(ignoring(images, pixels), ShapeError, "{.axis = 1}");
  CHECK_ERROR_HERE(nn::cross_entropy(images, pixels), ShapeError, "{.axis = 1}");
  CHECK_ERROR(f(images, Tensor::full({2, 3, 4}, std::int64_t{-100})), IndexError, "index -100",
              "{.ignore_index = -100}");
}

TEST_CASE("Targets never broadcast") {
  const Variable column = counting({3, 1}), logits = counting({3, 2});
  CHECK_ERROR_HERE(nn::mse_loss(column, counting({3})), TypeError, "mse_loss: ", "the shape of the predictions");
  CHECK_ERROR_HERE(nn::l1_loss(logits, column).eval(), ShapeError, "is 1 where 2 is expected");
  CHECK_ERROR_HERE(nn::cross_entropy(logits, counting({3, 1}, DType::Int64)), TypeError, "without their last axis");
  CHECK_ERROR_HERE(nn::cross_entropy(logits, integers({0, 1, 2})).eval(), IndexError, "cross_entropy: ");
  CHECK_ERROR_HERE(nn::mse_loss(logits, logits, {.mask = bools({1, 0})}), TypeError, "the unreduced loss");
}
