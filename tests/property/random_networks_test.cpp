// Chains of convolutions and other ops over shared filters, where layouts pass from one kernel to the next and packed
// weights from one call to the next. Debug mode holds each call to the reference.

#include "support/guarded_memory.h"
#include "support/helpers.h"
#include "support/random_data.h"

namespace kroton::testing {
namespace {

Variable random_layer(Random& random, const Variable& x, const Variable& filter, int side, int groups) {
  const auto up_to = [&](int most) { return static_cast<int>(random.between(1, most)); };
  const int dilation = up_to(2);
  const Size2d stride{up_to(3), up_to(2)};
  const Variable plain = conv2d(x, filter, {.padding = 2, .groups = groups});
  switch (random.below(6)) {
    case 0:
      return x + conv2d(x, filter, {.padding = dilation * (side / 2), .dilation = dilation, .groups = groups});
    case 1:
      return conv_transpose2d(x, filter,
                              {.stride = stride, .padding = side / 2, .dilation = dilation, .groups = groups});
    case 2:
      return conv2d(x, 2 * filter, {.stride = stride, .padding = 2, .groups = groups});
    case 3:
      return max_pool2d(plain, {.window = 1 + dilation, .stride = stride});
    case 4:
      return cumsum(plain, {.axis = random.below(4)});
    default:
      return transpose(plain - max(plain, {.axis = up_to(3), .keepdims = true}), {0, 1, 3, 2});
  }
}

void check_network(Random& random, Edge edge) {
  const auto groups = static_cast<int>(random.between(1, 2));
  const std::int64_t channels = groups * random.between(1, 9);
  const auto values = [&](const Shape& shape) { return random.whole_numbers(shape, DType::Float64); };
  const Variable x = dtensor4("x");
  Variables layers{x};
  std::vector<Shared> filters;
  for (std::int64_t left = random.between(1, 3); left > 0; --left) {
    const int side = random.pick({1, 3});
    filters.push_back(shared(values({channels, channels / groups, side, side})));
    const Variable z = random_layer(random, layers.back(), filters.back(), side, groups);
    layers.push_back(random.percent(50) ? relu(z) : where(z > 0, z, z / 2));
  }

  const Variable cost = sum(square(layers.back()));
  Updates updates;
  for (const Shared& filter : filters) {
    if (random.percent(35)) updates.emplace_back(filter, sign(grad(cost, filter)));
  }
  const Function f = function({x}, {random.pick(layers), flatten(layers.back()), grad(cost, x)},
                              {.updates = updates, .mode = Mode::Debug});
  const Shape first{2, channels, random.between(6, 9), random.between(6, 9)};
  const Shape second{3, channels, first[2] + 1, first[3] + 2};
  for (const Shape& shape : {first, first, second, first, Shape{0, channels, second[2], second[3]}, second}) {
    if (random.percent(30)) filters.front().set_value(values(filters.front().get_value().shape()));
    GuardedMemory(edge).call(f, std::vector{values(shape)}, {});
  }
}

TEST_CASE("random networks match the reference as their shapes and weights change") {
  for (const std::uint64_t seed : seeds(6)) {
    CAPTURE(seed);
    Random random(seed);
    CHECK_NOTHROW(check_network(random, seed % 2 == 0 ? Edge::First : Edge::Last));
  }
}

}  // namespace
}  // namespace kroton::testing
