// 3x3 convolutions of float32 with 16 channels or more, which are not computed term by term.

#include "support/guarded_memory.h"
#include "support/random_data.h"
#include "support/targets.h"

namespace kroton::testing {
namespace {

struct Layer {
  explicit Layer(int padding) {
    const Variable y = conv2d(x, w, {.padding = padding});
    const Variables gradients = grad(sum(y * dy), Variables{x, w});
    results = {y, gradients[0], gradients[1]};
  }

  Variable x = ftensor4("x"), w = ftensor4("w"), dy = ftensor4("dy");
  Variables results;
};

bool is_same(const Tensor& got, const Tensor& want) {
  return got.shape() == want.shape() && std::ranges::equal(got.data<float>(), want.data<float>(), [](float a, float b) {
           return a == b || (std::isnan(a) && std::isnan(b));
         });
}

TEST_CASE("wide 3x3 convolutions and their gradients are exact on whole numbers, and spread no NaN or infinity") {
  for (const std::uint64_t seed : seeds(12)) {
    Random random(seed);
    const int padding = random.pick({0, 1, 1, 2});
    const std::int64_t channels = random.pick({16, 19, 64, 100, 131}), filters = random.pick({16, 17, 64, 90, 140});
    const TargetSettings target = every_target[seed % every_target.size()];
    CAPTURE(seed, padding, channels, filters, target);
    const Layer layer(padding);
    const Function native = target.compile({layer.x, layer.w, layer.dy}, layer.results);
    const Function reference = reference_function({layer.x, layer.w, layer.dy}, layer.results);
    // The second call has free extents, and the third no image at all.
    for (const std::int64_t batch : {random.between(2, 4), random.between(5, 6), std::int64_t{0}}) {
      const std::int64_t rows = random.between(7, 12), columns = random.between(7, 12);
      CAPTURE(batch, rows, columns);
      std::vector arguments{
          random.whole_numbers({batch, channels, rows, columns}, f32),
          random.whole_numbers({filters, channels, 3, 3}, f32),
          random.whole_numbers({batch, filters, rows + 2 * padding - 2, columns + 2 * padding - 2}, f32)};
      for (const double special : {0.0, not_a_number, infinity}) {
        Tensor& spoilt = arguments[random.below(3)];
        if (spoilt.size() > 0) spoilt.data<float>()[random.below(spoilt.size())] = static_cast<float>(special);
        const Outputs want = reference.call(arguments);
        GuardedMemory memory(random.percent(70) ? Edge::Last : Edge::First);
        const Outputs got = memory.call(native, arguments, {want.begin(), want.size()});
        for (std::size_t i = 0; i < got.size(); ++i) {
          CAPTURE(special, i);
          CHECK(is_same(got[i], want[i]));
        }
      }
    }
  }
}

TEST_CASE("a huge pixel disturbs no output whose window it is not in, and one that would overflow a tile none at all") {
  const Variable x = ftensor4("x");
  const Variable y = conv2d(x, constant(Tensor::full({16, 16, 3, 3}, 0x1p-8F)), {.padding = 1});
  Tensor image = Tensor::ones({1, 16, 12, 12}, f32);
  image.data<float>()[5 * 12 + 5] = 1e30F;
  image.data<float>()[10 * 12 + 1] = image.data<float>()[10 * 12 + 2] = 3e38F;
  check_close(TargetSettings{}.compile({x}, y)(image)[0], reference_function({x}, y)(image)[0]);
}

/// Each element is within `tolerance` of the reference, beside the larger of its own size and `typical`.
void check_each(const Tensor& got, const Tensor& want, double typical, double tolerance) {
  double worst = 0;
  for (std::int64_t i = 0; i < want.size(); ++i) {
    const double wanted = want.data<float>()[i];
    const double error = std::abs(got.data<float>()[i] - wanted) / std::max(std::abs(wanted), typical);
    worst = error <= worst ? worst : error;
    if (std::isnan(worst)) break;
  }
  CHECK(worst <= tolerance);
}

TEST_CASE("a huge element of any operand drowns no result that it takes no part in") {
  for (const std::uint64_t seed : seeds(4)) {
    Random random(seed);
    const std::int64_t channels = random.pick({16, 19, 64}), filters = random.pick({16, 21, 70});
    const std::int64_t rows = random.between(7, 10), columns = random.between(7, 10);
    const Layer layer(1);
    const Function native =
        every_target[seed % every_target.size()].compile({layer.x, layer.w, layer.dy}, layer.results);
    const Function reference = reference_function({layer.x, layer.w, layer.dy}, layer.results);
    for (int round = 0; round < 24; ++round) {
      // Half of the elements are 0, so a huge one often meets nothing. The others are positive, so no true sum cancels.
      std::vector<Tensor> arguments;
      for (const Shape& shape :
           {Shape{2, channels, rows, columns}, Shape{filters, channels, 3, 3}, Shape{2, filters, rows, columns}}) {
        for (float& x : arguments.emplace_back(random.fractions(shape, f32, 1)).data<float>()) x = x > 0 ? 0.5F + x : 0;
      }
      const float huge = random.pick({1e4F, 1e5F, 1e6F, 1e7F, 1e8F, 1e12F, 1e30F}) * random.pick({1.F, -1.F});
      Tensor& spoilt = arguments[round % 3];
      const std::int64_t position =
          round % 2 == 0 ? random.below(spoilt.size()) : random.pick<std::int64_t>({0, spoilt.size() - 1});
      spoilt.data<float>()[position] = huge;
      const Outputs got = native.call(arguments), want = reference.call(arguments);
      for (std::size_t i = 0; i < got.size(); ++i) {
        CAPTURE(seed, round, huge, position, i);
        check_each(got[i], want[i], 1, 1e-3);
      }
    }
  }
}

TEST_CASE("a filter that only moves pixels keeps each of them, whatever its neighbours and the data's scale") {
  const Variable x = ftensor4("x"), w = ftensor4("w");
  const Variable y = conv2d(x, w, {.padding = 1});
  const Function native = TargetSettings{}.compile({x, w}, y), reference = reference_function({x, w}, y);
  Random random(0);
  for (int tap = 0; tap < 9; ++tap) {
    Tensor filter = Tensor::zeros({16, 16, 3, 3}, f32), image = random.fractions({1, 16, 9, 8}, f32, 1);
    for (int channel = 0; channel < 16; ++channel) filter.data<float>()[(channel * 16 + channel) * 9 + tap] = 1;
    const float scale = random.pick({1e-25F, 1.F, 1e20F});
    for (float& pixel : image.data<float>()) pixel *= scale * random.pick({1.F, 1.F, 1.F, 0.F, 1e-8F, 1e3F, 1e8F});
    CAPTURE(tap, scale);
    check_each(native(image, filter)[0], reference(image, filter)[0], 1e-44, 1e-3);
  }
}

TEST_CASE("huge pixels that cancel between channels drown nothing either") {
  const Variable x = ftensor4("x");
  Tensor filter = Tensor::zeros({16, 16, 3, 3}, f32), image = counting({1, 16, 8, 8}, f32);
  for (int i = 0; i < 16; ++i) {
    filter.data<float>()[(i * 16) * 9 + 4] = -1;
    filter.data<float>()[(i * 16 + 1) * 9 + 4] = 1;
  }
  image.data<float>()[3 * 8 + 3] = image.data<float>()[64 + 3 * 8 + 3] = 1e12F;
  const Variable y = conv2d(x, constant(filter), {.padding = 1});
  CHECK(TargetSettings{}.compile({x}, y)(image)[0] == reference_function({x}, y)(image)[0]);
}

TEST_CASE("huge elements that cancel between images drown no tap of a filter's gradient") {
  const Layer layer(1);
  const Function native = TargetSettings{}.compile({layer.x, layer.w, layer.dy}, layer.results);
  const Function reference = reference_function({layer.x, layer.w, layer.dy}, layer.results);
  for (const int operand : {0, 2}) {
    std::vector arguments{Tensor::ones({3, 16, 8, 8}, f32), Tensor::ones({16, 16, 3, 3}, f32),
                          Tensor::ones({3, 16, 8, 8}, f32)};
    arguments[operand].data<float>()[0] = 0x1p40F;
    arguments[operand].data<float>()[16 * 64] = -0x1p40F;
    const Tensor got = native.call(arguments)[2], want = reference.call(arguments)[2];
    // The corner's tap that never meets the huge elements.
    const int tap = operand == 0 ? 8 : 0;
    REQUIRE(got.shape() == arguments[1].shape());
    CHECK(got.data<float>()[tap] == want.data<float>()[tap]);
  }
}

TEST_CASE("a convolution with an output of 3x3 pixels is not taken for a filter's gradient") {
  const Variable x = ftensor4("x"), w = ftensor4("w");
  const Variable y = conv2d(x, w);
  for (const int side : {5, 8, 12}) {
    Tensor image = Tensor::ones({16, 2, side + 2, side + 2}, f32);
    image.data<float>()[(side + 2) * (side + 2) - 1] = 1e30F;
    const Tensor filter = Tensor::ones({16, 2, side, side}, f32);
    check_close(TargetSettings{}.compile({x, w}, y)(image, filter)[0], reference_function({x, w}, y)(image, filter)[0]);
  }
}

TEST_CASE("wide convolutions round little worse than the direct sum, which a user can ask for") {
  const Layer layer(1);
  Random random(0);
  const std::vector arguments{random.fractions({4, 64, 12, 12}, f32), random.fractions({64, 64, 3, 3}, f32),
                              random.fractions({4, 64, 12, 12}, f32)};
  const Variables inputs{layer.x, layer.w, layer.dy};
  const Outputs exact = reference_function(inputs, layer.results).call(arguments);
  const Outputs fast = function(inputs, layer.results).call(arguments);
  const Outputs direct = function(inputs, layer.results, {.disable_rewrites = {"winograd"}}).call(arguments);
  for (std::size_t i = 0; i < exact.size(); ++i) {
    const auto error_of = [&](const Outputs& got) {
      return sqrt(mean(square(constant(got[i]) - constant(exact[i])))).eval().item<double>();
    };
    CAPTURE(i);
    CHECK(fast[i] != direct[i]);
    CHECK(error_of(fast) < 4 * error_of(direct));
  }
}

TEST_CASE("wide convolutions give the same bits on any number of threads") {
  const Layer layer(1);
  Random random(0);
  const std::vector arguments{random.fractions({9, 32, 13, 13}, f32), random.fractions({48, 32, 3, 3}, f32),
                              random.fractions({9, 48, 13, 13}, f32)};
  const auto on = [&](int threads) {
    return TargetSettings{.threads = threads}.compile({layer.x, layer.w, layer.dy}, layer.results).call(arguments);
  };
  const Outputs one = on(1), three = on(3);
  for (std::size_t i = 0; i < one.size(); ++i) CHECK(one[i] == three[i]);
}

}  // namespace
}  // namespace kroton::testing
