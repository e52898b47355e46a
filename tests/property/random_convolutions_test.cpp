// Native convolutions, pooling and their gradients against the reference, over random geometry.
// The elements are small whole numbers, so that every sum is exact in any order.

#include "support/exactness.h"
#include "support/guarded_memory.h"
#include "support/random_data.h"
#include "support/targets.h"

namespace kroton::testing {
namespace {

/// Half of the time next to a multiple of a vector's or a tile's width.
std::int64_t channel_count(Random& random) {
  return random.percent(50) ? random.between(1, 130) : random.pick({2, 8, 16, 32, 64, 128}) + random.between(-1, 2);
}

Size2d between(Random& random, int low, int high) {
  const auto rows = static_cast<int>(random.between(low, high));
  return {rows, random.percent(50) ? rows : static_cast<int>(random.between(low, high))};
}

struct Geometry {
  Conv2dOptions options;
  Shape image;
  Shape filter;

  explicit Geometry(Random& random) {
    if (random.percent(40)) options.stride = between(random, 1, 3);
    if (random.percent(70)) options.padding = between(random, 0, 3);
    if (random.percent(30)) options.dilation = between(random, 1, 3);
    const std::int64_t channels = channel_count(random);
    if (random.percent(30)) options.groups = static_cast<int>(random.percent(30) ? channels : random.between(2, 4));
    const auto a_group = [&](std::int64_t count) { return std::max<std::int64_t>(count / options.groups, 1); };

    image = {random.between(1, 3), a_group(channels) * options.groups};
    filter = {a_group(channel_count(random)) * options.groups, a_group(channels)};
    const Size2d taps = between(random, 1, random.percent(80) ? 3 : 5);
    for (const int axis : {0, 1}) {
      const int span = (taps[axis] - 1) * options.dilation[axis] + 1;
      filter.push_back(taps[axis]);
      image.push_back(std::max(span - 2 * options.padding[axis], 1) + random.between(0, 12));
    }
  }

  friend std::ostream& operator<<(std::ostream& out, const Geometry& geometry) {
    const auto& [stride, padding, dilation, groups] = geometry.options;
    return out << geometry.image << " with " << geometry.filter << ", stride " << stride[0] << "x" << stride[1]
               << ", padding " << padding[0] << "x" << padding[1] << ", dilation " << dilation[0] << "x" << dilation[1]
               << ", groups " << groups;
  }
};

/// At both wide vector widths. The seed says which extents are free: none, each input's first, or all.
void check_against_reference(std::uint64_t seed, const Variables& inputs, const Variables& outputs,
                             const std::vector<Tensor>& arguments) {
  std::vector<int> free_axes(std::array{0, 1, inputs.front().ndim()}.at(seed % 3));
  std::iota(free_axes.begin(), free_axes.end(), 0);
  List<In> declared;
  for (const Variable& input : inputs) declared.emplace_back(input, InOptions{.free_axes = free_axes});
  const Outputs expected = reference_function(inputs, outputs).call(arguments);
  for (const int vector_bits : {256, 512}) {
    const Function native = TargetSettings{.vector_bits = vector_bits}.compile(declared, outputs);
    GuardedMemory memory((seed + vector_bits / 256) % 2 == 0 ? Edge::First : Edge::Last);
    const Outputs found = memory.call(native, arguments, {expected.begin(), expected.size()});
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      INFO("seed " << seed << ", output " << i << ", " << vector_bits << " bits, " << free_axes.size() << " free axes");
      CHECK(difference(found[i], expected[i]) == "");
    }
  }
}

Variable images(DType dtype) { return input({dtype, {unknown, unknown, unknown, unknown}}); }

TEST_CASE("Convolutions and both of their gradients match the reference") {
  for (const std::uint64_t seed : seeds(24)) {
    Random random(seed);
    const Geometry geometry(random);
    const DType dtype = random.percent(75) ? DType::Float32 : DType::Float64;
    INFO(geometry << ", " << name_of(dtype));

    const Variable x = images(dtype), w = images(dtype), cotangent = images(dtype);
    const Variable y = conv2d(x, w, geometry.options);
    const Variable taken = random.percent(25) ? where(y > 0, y, 0) : y;
    const Shape output =
        conv2d(input({dtype, geometry.image}), input({dtype, geometry.filter}), geometry.options).type().shape;
    std::vector<Tensor> arguments;
    for (const Shape& shape : {geometry.image, geometry.filter, output}) {
      arguments.push_back(random.whole_numbers(shape, dtype));
    }
    check_against_reference(seed, {x, w, cotangent}, {y, Lop(taken, x, cotangent), Lop(taken, w, cotangent)},
                            arguments);
  }
}

TEST_CASE("Large strided gradients, whose phases have different numbers of taps, match the reference") {
  int parted = 0;
  for (const std::uint64_t seed : seeds(6)) {
    Random random(seed);
    const Conv2dOptions options{
        .stride = {2, random.pick({2, 3})}, .padding = between(random, 0, 2), .dilation = {1, random.pick({1, 2})}};
    const Shape image{4, random.between(90, 130), random.between(22, 25), 36};
    const Shape filter{random.between(60, 70), image[1], random.pick({1, 3, 3}), random.pick({1, 3, 5})};
    const Shape output = conv2d(input({f32, image}), input({f32, filter}), options).type().shape;
    const Variable x = images(f32), w = images(f32), cotangent = images(f32), y = conv2d(x, w, options);
    const Variable gradient = Lop(seed % 2 == 0 ? y : where(cotangent > 0, y, 0), x, cotangent);
    const std::vector arguments{random.whole_numbers(image, f32), random.whole_numbers(filter, f32),
                                random.whole_numbers(output, f32)};
    check_against_reference(3 * seed, {x, w, cotangent}, {gradient}, arguments);
    const Function f = TargetSettings().compile({x, w, cotangent}, gradient);
    f.call(arguments);
    const std::string kernels = debugprint(f);
    parted += kernels.find(": product [") != kernels.rfind(": product [") ? 1 : 0;
  }
  CHECK((parted >= 3 || config().device != Device::Cpu));
}

TEST_CASE("Pooling of padded images and its gradient match the reference") {
  for (const std::uint64_t seed : seeds(12)) {
    Random random(seed);
    Pool2dOptions options{.window = between(random, 1, 4)};
    if (random.percent(60)) options.stride = between(random, 1, 4);
    const Size2d margin = random.percent(50) ? between(random, 0, 2) : 0;
    Shape shape{random.between(1, 3), channel_count(random)};
    for (const int axis : {0, 1}) shape.push_back(options.window[axis] * random.between(1, 6) + random.between(0, 1));

    const Variable x = images(DType::Float32);
    const Variable padded = pad(x, {{0, 0}, {0, 0}, {margin[0], margin[1]}, {margin[1], margin[0]}}, {.value = 1});
    const Variable largest = max_pool2d(padded, options);
    const int area = options.window[0] * options.window[1];
    const Variable average = avg_pool2d(padded * area, options);
    check_against_reference(seed, {x}, {largest, Lop(largest, x, largest), average, Lop(average, x, average * area)},
                            {random.whole_numbers(shape, DType::Float32)});
  }
}

Sizes sizes(Random& random, int axes, int low, int high) {
  std::vector<int> all(axes);
  for (int& one : all) one = static_cast<int>(random.between(low, high));
  return all;
}

TEST_CASE("Convolutions and pooling of signals and volumes, padded unevenly, match the reference") {
  for (const std::uint64_t seed : seeds(10)) {
    Random random(seed);
    const int axes = random.pick({1, 3, 3});
    const ConvOptions options{sizes(random, axes, 1, random.pick({1, 2})), sizes(random, axes, 0, 2),
                              sizes(random, axes, 0, 2), sizes(random, axes, 1, random.pick({1, 2})),
                              random.pick({1, 1, 2})};
    const std::int64_t channels = random.between(1, 20);
    Shape image{random.between(1, 2), channels * options.groups},
        filter{random.between(1, 20) * options.groups, channels};
    for (int axis = 0; axis < axes; ++axis) {
      filter.push_back(random.pick({1, 2, 3, 3, 3}));
      image.push_back(random.between(5, 10));
    }
    const Type type{DType::Float32, std::vector(axes + 2, unknown)};
    const Variable x = input(type), w = input(type), y = conv(x, w, options);
    const Variable largest = max_pool(
        x, {.window = 3, .stride = options.stride, .padding = 1, .dilation = options.dilation, .ceil_mode = true});
    const Variable cotangent = y % 3;
    check_against_reference(
        seed, {x, w}, {y, Lop(y, x, cotangent), Lop(y, w, cotangent), largest, Lop(largest, x, largest)},
        {random.whole_numbers(image, DType::Float32), random.whole_numbers(filter, DType::Float32)});
  }
}

}  // namespace
}  // namespace kroton::testing
