// The special schedules, at sizes that cross their boundaries.

#include <bit>
#include <cmath>

#include "property/trial.h"

namespace kroton::testing {
namespace {

/// It may have many ties, be sorted already, or hold the dtype's extremes.
Tensor keys_to_sort(Random& random, const Shape& shape) {
  const DType dtype =
      random.pick({DType::Float32, DType::Float32, DType::Float64, DType::Float64, DType::Bool, DType::Int8,
                   DType::UInt16, DType::Int32, DType::UInt32, DType::Int64, DType::UInt64});
  Tensor keys = random.whole_numbers(shape, dtype, random.pick({2, 100, 1'000'000}));
  visit_dtype(dtype, [&]<class T>(T) {
    using Limits = std::numeric_limits<T>;
    const std::span<T> elements = keys.data<T>();
    if (random.percent(20)) std::ranges::sort(elements);
    if (random.percent(50)) std::ranges::reverse(elements);
    std::vector<T> special{Limits::max(), Limits::lowest()};
    if constexpr (std::is_floating_point_v<T>)
      special.insert(special.end(), {-T(0), T(0), Limits::quiet_NaN(), -Limits::quiet_NaN(), Limits::infinity()});
    const int chance = random.pick({0, 1, 30});
    for (T& element : elements)
      element = random.percent(chance) ? static_cast<T>(special[random.below(special.size())]) : element;
  });
  return keys;
}

TEST_CASE("random sorts are stable, and keep the signs of zeros and NaNs") {
  check_trials(24, "bitonic network, with positions", "merge sort", [](Trial& trial) {
    Random& random = trial.random;
    // Around a vector, a block, and one, two or several chunks.
    const std::int64_t length = random.pick({2, 3, 15, 33, 64, 65, 200, 1000, 4097, 8192, 16'385, 41'000, 70'001});
    const std::int64_t lines = length > 1000 ? random.pick({1, 2}) : random.pick({1, 3, 50});
    const int axis = random.below(2);
    const Variable x = trial.argument(keys_to_sort(random, axis == 0 ? Shape{length, lines} : Shape{lines, length}));
    return trial.check({random.percent(50) ? sort(x, {axis}) : argsort(x, {axis})}, true);
  });
}

TEST_CASE("random selections give the ends of the whole sort") {
  check_trials(24, "selection", "merge sort", [](Trial& trial) {
    Random& random = trial.random;
    const std::int64_t length = random.pick({9, 100, 257, 3000, 20'001});
    const std::int64_t count = std::min<std::int64_t>(random.pick({1, 2, 10, 33, 300}), length);
    const Variable x = trial.argument(keys_to_sort(random, {random.pick({1, 2, 11}), length}));
    const Variable sorted = random.percent(50) ? sort(x) : argsort(x);
    const TopK top = top_k(x, count);
    return trial.check(random.pick<Variables>({{sorted(slice(), slice(0, count))},
                                               {sorted(slice(), slice(-count, none))},
                                               {sorted(slice(), count - 1), sorted(slice(), 0)},
                                               {sorted(slice(), 0), sorted(slice(), -1)},
                                               {top.values, top.positions}}),
                       true);
  });
}

TEST_CASE("random sorts of short lines that lie across memory are stable in every lane") {
  check_trials(16, "a sorting network in each lane", "merge sort", [](Trial& trial) {
    Random& random = trial.random;
    const std::int64_t length = random.pick({2, 3, 7, 8, 9, 25, 26});
    const Variable x =
        trial.argument(keys_to_sort(random, {random.pick({1, 3}), length, random.pick({511, 512, 533})}));
    const Variable sorted = random.percent(60) ? sort(x, {1}) : argsort(x, {1});
    return trial.check(
        random.pick<Variables>({{sorted}, {sorted(slice(), 0)}, {sorted(slice(), -1)}, {sorted(slice(), length / 2)}}),
        true);
  });
}

TEST_CASE("random medians and quantiles are those of the whole sort") {
  check_trials(20, "bounds of a sample", "merge sort", [](Trial& trial) {
    Random& random = trial.random;
    const std::int64_t length = random.pick({1024, 1500, 10'001, 40'000});
    Tensor keys = keys_to_sort(random, {length, random.pick({1, 3})});
    // A sample that takes only even places then sees none of the small elements.
    if (random.percent(30)) keys = (constant(keys) * (arange(length)(slice(), newaxis) % 2 == 0)).eval();
    const Variable x = trial.argument(keys);
    const Variable sorted = random.percent(70) ? sort(x, {0}) : argsort(x, {0});
    const std::int64_t place = length * random.pick({15, 50, 84}) / 100;
    const std::array parts{sorted[floor_div(shape(x, 0), 2)], sorted[slice(place, place + 9)],
                           sorted[slice(0, length / 20)], sorted[slice(-length / 10, none)]};
    return trial.check({parts[random.pick({0, 1, 2, 3})]}, true);
  });
}

DType random_dtype(Random& random) {
  return random.pick({DType::Float32, DType::Float32, DType::Float64, DType::UInt8, DType::Int16, DType::Int64});
}

TEST_CASE("random transposes move every element") {
  check_trials(20, "transposed tiles", "a thread for each point", [](Trial& trial) {
    Random& random = trial.random;
    const auto extent = [&] { return random.pick<std::int64_t>({7, 8, 9, 15, 16, 17, 33, 64, 100, 257}); };
    const Shape shape{random.pick({1, 3, 9}), extent(), extent()};
    const std::vector<int> order = random.pick<std::vector<int>>({{0, 2, 1}, {2, 1, 0}, {1, 2, 0}, {2, 0, 1}});
    const Variable moved = transpose(trial.whole_numbers(shape, random_dtype(random)), order);
    const Variable other = trial.whole_numbers({shape[order[0]], shape[order[1]], shape[order[2]]}, moved.dtype());
    return trial.check(random.pick<Variables>({{moved},
                                               {moved + other, moved > 0},
                                               {(other + other) * moved},
                                               {inc_subtensor(other[slice(1, none)], moved[slice(1, none)])}}));
  });
}

TEST_CASE("random maps over short rows and strided slices read the right elements") {
  check_trials(20, "across rows of", "a thread for each point", [](Trial& trial) {
    Random& random = trial.random;
    const DType dtype = random_dtype(random);
    const std::int64_t rows = random.pick({16, 100, 1024, 1031, 5000}), width = random.between(2, 8);
    const Variable x = trial.whole_numbers({random.pick({1, 3}), rows, width}, dtype);
    const Variable scale = trial.whole_numbers({width}, dtype), shift = trial.whole_numbers({rows, 1}, dtype);
    const Variable stepped = flatten(x)[slice(none, none, random.pick({2, 3, 5, 8, -2, -3}))];
    return trial.check(random.pick<Variables>({{x * scale + shift, stepped},
                                               {inc_subtensor(x(slice(), slice(1, none)), scale)},
                                               {x(ellipsis, slice(none, none, -1)) + 1, x * shift},
                                               {max(x, {.axis = -1}), sum(x * scale, {.axis = -1})}}));
  });
}

TEST_CASE("random masks select, locate and assign their elements") {
  check_trials(12, "positions from a table", "a block for each piece", [](Trial& trial) {
    Random& random = trial.random;
    const Shape shape{random.pick({0, 1, 2, 32, 97}), random.pick({1, 3, 32, 33, 700})};
    const Variable x = trial.whole_numbers(shape, DType::Float32);
    const Variable mask = x > random.between(-4, 3), rows = sum(x, {.axis = 1}) > 0, columns = sum(x, {.axis = 0}) > 0;
    const std::vector<Variable> positions = nonzero(mask);
    return trial.check({x[mask], positions[0], positions[1], x[rows], x(slice(), columns)});
  });
}

TEST_CASE("random products of 32-bit integers wrap as the reference's do") {
  check_trials(6, "register tiles", "a team of threads", [](Trial& trial) {
    Random& random = trial.random;
    const DType dtype = random.pick({DType::Int32, DType::UInt32});
    const std::int64_t depth = random.pick({5, 64, 300, 3000});
    const Variable a = trial.argument(random.whole_numbers({random.pick({2, 13, 50}), depth}, dtype, 1'000'000));
    const Variable b = trial.argument(random.whole_numbers({depth, random.pick({7, 64, 81})}, dtype, 1'000'000));
    return trial.check({matmul(a, b)});
  });
}

TEST_CASE("random products of 8-bit and 16-bit integers are exact, or wrap as the reference's do") {
  check_trials(36, "words of", "a team of threads", [](Trial& trial) {
    Random& random = trial.random;
    const std::int64_t depth = random.pick({4, 7, 64, 301, 2050});
    const Shape batch = random.percent(25) ? Shape{3} : Shape{};
    const bool is_widened = random.percent(75);
    const auto matrix = [&](std::int64_t rows, std::int64_t columns, DType dtype) {
      const bool is_transposed = random.percent(40);
      Shape shape = batch;
      for (const std::int64_t extent : {is_transposed ? columns : rows, is_transposed ? rows : columns})
        shape.push_back(extent);
      const Tensor values = random.whole_numbers(shape, DType::Int32, 40'000).astype(dtype);
      const Variable stored = random.percent(20) ? constant(values) : trial.argument(values);
      const Variable oriented = is_transposed ? matrix_transpose(stored) : stored;
      return is_widened ? cast(oriented, DType::Int32) : oriented;
    };
    const auto any_dtype = [&] {
      return random.pick({DType::Int8, DType::Int8, DType::UInt8, DType::UInt8, DType::Int16, DType::UInt16});
    };
    const DType dtype = any_dtype();
    const Variable a = matrix(random.pick({2, 13, 50}), depth, dtype);
    const Variable b = matrix(depth, random.pick({7, 64, 81}), is_widened ? any_dtype() : dtype);
    return trial.check({matmul(a, b) + 1});
  });
}

TEST_CASE("random products with few rows read their large operand in place") {
  check_trials(10, "read in place", "cuBLAS", [](Trial& trial) {
    Random& random = trial.random;
    const DType dtype = random.pick({DType::Float32, DType::Float64});
    const std::int64_t depth = random.pick({129, 500, 1031});
    const Variable a = trial.whole_numbers({random.pick({2, 5, 8}), depth}, dtype);
    return trial.check({matmul(a, trial.whole_numbers({depth, random.pick({520, 640, 1003})}, dtype))});
  });
}

TEST_CASE("random sorts of wide keys that share their leading bits are stable") {
  check_trials(12, "prefixes", "merge sort", [](Trial& trial) {
    Random& random = trial.random;
    const std::int64_t length = random.pick({600, 4097, 20'000});
    const int axis = random.below(2);
    const Shape shape = axis == 0 ? Shape{length, 20'000 / length + 1} : Shape{20'000 / length + 1, length};
    // A few outliers leave no room in a prefix for the bits in which the other keys differ.
    Tensor keys = random.whole_numbers(shape, DType::Int64, random.pick({3, 5000, 100'000'000}));
    for (std::int64_t& key : keys.data<std::int64_t>())
      key = random.percent(1) ? random.pick({INT64_MIN, INT64_MAX}) : key;
    if (random.percent(50)) keys = (1 + constant(keys) * 0x1p-50).eval();
    return trial.check({argsort(trial.argument(keys), {axis})});
  });
}

TEST_CASE("random depthwise and pointwise convolutions, and their gradients, keep their channels first") {
  check_trials(10, "vectors", "a team of threads", [](Trial& trial) {
    Random& random = trial.random;
    const bool is_pointwise = random.percent(30);
    const int groups = is_pointwise ? 1 : random.pick({2, 5});
    const std::int64_t channels = random.pick({1, 1, 4}), filters = random.pick({1, 2, 4});
    const std::int64_t taps = is_pointwise ? 1 : random.pick({3, 5});
    const Conv2dOptions options{.stride = is_pointwise ? 1 : random.pick({1, 2}),
                                .padding = is_pointwise ? 0 : random.pick({0, 1, 2}),
                                .groups = groups};
    const Variable x = trial.whole_numbers({2, channels * groups, 7, random.pick({29, 32, 45})}, DType::Float32);
    const Variable w = trial.whole_numbers({filters * groups, channels, taps, taps}, DType::Float32);
    const Variable y = conv2d(x, w, options);
    const Variables slopes = grad(sum(y * y), Variables{x, w});
    return trial.check({y, slopes[0], slopes[1]});
  });
}

TEST_CASE("random running sums cross the ends of their tiles and pieces") {
  check_trials(24, "in transposed tiles", "a block for each piece", [](Trial& trial) {
    Random& random = trial.random;
    const std::int64_t length = random.pick({2, 63, 64, 257, 2048, 2049, 8193, 70'001});
    const std::int64_t lines = length > 10'000 ? random.pick({1, 3}) : random.pick({1, 2, 16, 37});
    const int axis = random.below(3) > 0 ? 1 : 0;
    const Variable x = trial.whole_numbers(axis == 0 ? Shape{length, lines} : Shape{lines, length},
                                           random.pick({DType::Float32, DType::Float64, DType::Int32}));
    return trial.check({cumsum(x, {axis})});
  });
}

TEST_CASE("random running sums of a few long lines go in pieces") {
  check_trials(8, "lines in pieces", "a block for each piece", [](Trial& trial) {
    Random& random = trial.random;
    const Shape shape{random.pick({1, 2}), random.pick({33'280, 34'321, 50'001}), random.pick({1, 1, 3})};
    const Variable x = trial.whole_numbers(shape, random.pick({DType::Float32, DType::Float64, DType::Int32}));
    return trial.check({cumsum(x(slice(), slice(none, none, random.pick({1, -1}))), {1})});
  });
}

TEST_CASE("random scatters divide their points or their places among tasks") {
  check_trials(24, "copies of the target", "scatter", [](Trial& trial) {
    Random& random = trial.random;
    const DType dtype = random.pick({DType::Float32, DType::Float32, DType::Float64, DType::Int32});
    const std::int64_t places = random.pick({3, 200, 9000}), width = random.pick({1, 7, 64, 100, 260});
    const std::int64_t points = width > 7 ? random.pick({200, 1500}) : random.pick({300, 40'001});
    Tensor positions = Tensor::empty({points}, DType::Int64);
    const int crowding = random.pick({0, 40});
    for (std::int64_t& position : positions.data<std::int64_t>())
      position = random.percent(crowding) ? 1 : random.between(-places, places - 1);
    const Variable at = trial.argument(positions);
    const Variable target = trial.whole_numbers({places, width}, dtype),
                   values = trial.whole_numbers({points, width}, dtype);
    return trial.check(random.pick<Variables>({{inc_subtensor(target[at], values)},
                                               {inc_subtensor(target[at], values), set_subtensor(target[at], values)},
                                               {inc_subtensor(transpose(target)(slice(), at), transpose(values))}}));
  });
}

TEST_CASE("random programs over rows of a dozen elements take the rows side by side") {
  check_trials(16, "rows side by side", "a team of threads", [](Trial& trial) {
    Random& random = trial.random;
    const DType dtype = random.pick({DType::Float32, DType::Float64, DType::Int32});
    const std::int64_t width = random.between(9, 24);
    const Variable x =
        specify_shape(trial.whole_numbers({random.pick({1024, 1031, 5003}), width}, dtype), {unknown, width});
    const Variable highest = max(x, {.axis = 1, .keepdims = true}), left = x(slice(), slice(0, 4));
    return trial.check(random.pick<Variables>({{x - highest},
                                               {argmax(x, {.axis = 1}), sum(x * highest, {.axis = 0})},
                                               {left * sum(x - highest, {.axis = 1, .keepdims = true})},
                                               {(x + highest)(slice(), slice(none, none, -1)), x * highest}}));
  });
}

TEST_CASE("random programs over long rows go a few rows at a time") {
  check_trials(6, "in blocks: ", "a team of threads", [](Trial& trial) {
    Random& random = trial.random;
    const std::int64_t length = random.pick({1500, 4096, 20'001});
    const Variable x = trial.whole_numbers({600'000 / length + random.below(3), length}, DType::Float32);
    const Variable shifted = x - max(x, {.axis = 1, .keepdims = true});
    const Variable y =
        shifted * trial.whole_numbers({length}, DType::Float32) + min(shifted, {.axis = 1, .keepdims = true});
    return trial.check(random.pick<Variables>({{y}, {y, sum(y, {.axis = 0})}, {max(y, {.axis = 1})}}));
  });
}

TEST_CASE("random products of many tiny matrices get no register tile") {
  check_trials(12, "across rows of", "", [](Trial& trial) {
    Random& random = trial.random;
    const DType dtype = random.pick({DType::Float32, DType::Float64});
    const std::int64_t count = random.pick({100, 1031}), side = random.between(2, 4), depth = random.between(2, 4);
    const Variable a = trial.whole_numbers({count, random.between(1, 4), depth}, dtype);
    const Variable b = trial.whole_numbers(random.percent(30) ? Shape{side, depth} : Shape{count, side, depth}, dtype);
    return trial.check({matmul(a, matrix_transpose(b)), prod(a + 1, {.axis = 2})});
  });
}

TEST_CASE("random dilated 3x3 convolutions, and their gradients, take Winograd's algorithm") {
  check_trials(6, "Winograd", "cuDNN", [](Trial& trial) {
    Random& random = trial.random;
    const int dilation = random.between(2, 3);
    const Variable x = trial.whole_numbers({2, 16, random.between(12, 15), random.between(12, 19)}, DType::Float32);
    const Variable w = trial.whole_numbers({18, 16, 3, 3}, DType::Float32);
    const Variable y =
        conv2d(x, specify_shape(w, {18, 16, 3, 3}), {.padding = random.pick({0, dilation}), .dilation = dilation});
    const Variables slopes = grad(sum(y * stop_gradient(sign(y))), Variables{x, w});
    return trial.check({y, slopes[0], slopes[1]});
  });
}

TEST_CASE("random stencils and their derivatives read through bounds guards") {
  check_trials(16, "vectors", "a thread for each point", [](Trial& trial) {
    Random& random = trial.random;
    const Variable x = trial.whole_numbers({random.pick({36, 41}), random.pick({40, 64, 67})},
                                           random.pick({DType::Float32, DType::Float64}));
    const auto shifted = [&](const Variable& image) {
      const std::int64_t down = random.below(3), along = random.below(3);
      return image(slice(down, shape(image, 0) - 2 + down), slice(along, shape(image, 1) - 2 + along));
    };
    const auto smoothed = [&](const Variable& image) { return shifted(image) + 2 * shifted(image) - shifted(image); };
    const Variable slope = grad(sum(square(smoothed(smoothed(x)))), x);
    return trial.check(random.pick<Variables>(
        {{slope},
         {transpose(slope), slope(slice(), slice(none, none, 2))},
         {grad(sum(slope * x), x)},
         {inc_subtensor(shifted(x), x(0, slice(2, none))), set_subtensor(shifted(zeros_like(x)), 1)}}));
  });
}

TEST_CASE("random sums in which one term counts give that term") {
  check_trials(16, "", "", [](Trial& trial) {
    Random& random = trial.random;
    const std::int64_t rows = random.pick({1, 9, 70}), columns = random.pick({2, 9, 130});
    const Variable x = trial.whole_numbers({rows, columns}, DType::Float32),
                   v = trial.whole_numbers({columns}, DType::Float32);
    const Variable labels = trial.argument(random.whole_numbers({rows, 1}, DType::Int64, 10));
    const Variable is_chosen = labels == arange(shape(x, 1)) * random.pick({1, -1}) + random.below(3);
    return trial.check({sum(where(is_chosen, x, 0), {.axis = 1}), sum(where(is_chosen, x, 1), {.axis = 1}),
                        max(where(is_chosen, x, 1), {.axis = 1}), any(is_chosen, {.axis = 1}),
                        jacobian(square(matmul(x, v)), v)});
  });
}

TEST_CASE("random indices that step evenly pick the same elements with no check") {
  check_trials(12, "", "", [](Trial& trial) {
    Random& random = trial.random;
    const Variable x = trial.whole_numbers({200}, DType::Float32);
    const Variable starts = arange(floor_div(shape(x, 0), 20)) * random.pick({0, 9, -9}) + random.pick({-20, 0, 100});
    const Variable positions = starts(slice(), newaxis) + arange(random.between(0, 9)) * random.pick({1, 2, -1});
    return trial.check({x[positions], inc_subtensor(x[positions], 1)});
  });
}

TEST_CASE("random searches find the first extreme, however rare or common it is") {
  check_trials(12, "vectors", "a team of threads", [](Trial& trial) {
    Random& random = trial.random;
    const Variable x = trial.argument(keys_to_sort(random, {random.pick({1, 5}), random.pick({130, 513, 9001})}));
    return trial.check({argmax(x), argmin(x, {.axis = 1})});
  });
}

TEST_CASE("random integer divisions are exact on both sides of what a float64 holds") {
  // The search for a divisor of 0 makes the kernel a reduction.
  check_trials(12, "vectors", "a team of threads", [](Trial& trial) {
    Random& random = trial.random;
    const DType dtype =
        random.pick({DType::Int64, DType::Int64, DType::UInt64, DType::Int32, DType::UInt32, DType::Int8});
    const int most_bits = random.pick({31, 50, 63});
    const std::int64_t length = random.pick({2003, 17'001});
    const auto operand = [&](bool is_divisor) {
      Tensor values = Tensor::empty({length}, DType::UInt64);
      for (std::uint64_t& value : values.data<std::uint64_t>()) {
        const std::uint64_t power = std::uint64_t{1} << random.pick({0, random.below(most_bits), most_bits});
        value = random.percent(50) ? power + random.between(-2, 2) : random.bits() % power;
        if (random.percent(30)) value = -value;
        if (is_divisor && value << (64 - 8 * size_of(dtype)) == 0) value = -1;
      }
      return trial.argument(values.astype(dtype));
    };
    const Variable x = operand(false), y = operand(true);
    return trial.check({floor_div(x, y), x % y});
  });
}

TEST_CASE("random concatenations of short rows, or of empty parts, keep their order") {
  check_trials(12, "across rows of", "a thread for each point", [](Trial& trial) {
    Random& random = trial.random;
    const DType dtype = random_dtype(random);
    const std::int64_t rows = random.pick({127, 128, 1031});
    const auto part = [&] { return trial.whole_numbers({rows, random.pick({0, 1, 1, 2})}, dtype); };
    const Variable planes = trial.whole_numbers({random.between(2, 4), rows}, dtype);
    return trial.check({concatenate({part(), part(), part()}, {.axis = 1}) + 1, transpose(planes) * 2});
  });
}

TEST_CASE("random stacks of computed coordinates are interleaved within their nest") {
  check_trials(16, "rows; vectors of", "a thread for each point", [](Trial& trial) {
    Random& random = trial.random;
    const DType dtype = random_dtype(random);
    const std::int64_t rows = random.pick({128, 1031, 5000}), width = random.between(2, 5);
    const Shape shape = random.percent(30) ? Shape{40, rows / 8 + 128, width} : Shape{rows, width};
    const Variable a = trial.whole_numbers(shape, dtype), b = trial.whole_numbers(shape, dtype);
    Variables coordinates;
    for (std::int64_t i = 0; i < width; ++i)
      coordinates.push_back(a(ellipsis, i) * b(ellipsis, (i + 1) % width) + b(ellipsis, i) * a(ellipsis, 0));
    const Variable stacked = stack(coordinates, {.axis = -1});
    return trial.check({random.percent(50) ? stacked : stacked + a});
  });
}

TEST_CASE("random joins, pads and repeats of images keep their elements in either layout") {
  check_trials(24, "vectors", "a thread for each point", [](Trial& trial) {
    Random& random = trial.random;
    const std::int64_t batch = random.pick({1, 2}), rows = random.pick({1, 4, 9}), columns = random.pick({2, 10});
    const auto conv = [&](const Variable& x, std::int64_t channels, std::int64_t filters) {
      return conv2d(x, trial.whole_numbers({filters, channels, 3, 3}, DType::Float64), {.padding = 1});
    };
    const Variable x = trial.whole_numbers({batch, 3, rows, columns}, DType::Float64);
    const auto part = [&] { return random.percent(70) ? conv(x, 3, 3) : x; };
    const int joined_axis = random.below(4), repeated_axis = random.below(4);
    Variable y = concatenate({part(), part()}, {joined_axis});
    Extents copies{1, 1, 1, 1};
    copies[repeated_axis] = 3;
    y = random.percent(50) ? repeat(y, 3, {repeated_axis}) : tile(y, copies);
    if (random.percent(50)) y = concatenate({y, y * 2}, {.axis = 2});
    if (random.percent(30)) y = transpose(y, {0, 1, 3, 2});
    if (random.percent(60)) y = pad(y, {{0, 1}, {0, 0}, {random.below(2), 0}, {1, 2}}, {.value = 2});
    const std::int64_t channels = 3 * (joined_axis == 1 ? 2 : 1) * (repeated_axis == 1 ? 3 : 1);
    const Variable z = random.percent(70) ? conv(y, channels, 5) : pad(y, {{1, 1}});
    const Variable pooled = max_pool2d(pad(z, {{0, 0}, {0, 0}, {0, 1}, {0, 0}}), {.window = 2});
    return trial.check({z, grad(sum(pooled * pooled), x)});
  });
}

TEST_CASE("random choices of one element in each line have a gradient at that element alone") {
  check_trials(8, "vectors", "a thread for each point", [](Trial& trial) {
    Random& random = trial.random;
    const std::int64_t rows = random.pick({1, 9, 40}), classes = random.pick({3, 33, 1000});
    const Variable x = trial.whole_numbers({rows, classes}, DType::Float32);
    const Variable labels = trial.argument(random.whole_numbers({rows}, DType::Int64, static_cast<int>(classes) - 1));
    const Variable chosen = (x * x)(arange(rows), labels);
    return trial.check({chosen, grad(sum(chosen), x)});
  });
}

TEST_CASE("random products of a matrix with its own transpose fill both triangles") {
  check_trials(8, "one triangle", "cuBLAS", [](Trial& trial) {
    Random& random = trial.random;
    const Shape extents{random.pick({1, 2}), random.pick({96, 131}), random.pick({95, 96, 150})};
    const Variable x = trial.whole_numbers(extents, random.pick({DType::Float32, DType::Float64}));
    const Variable gram = random.percent(50) ? matmul(x, matrix_transpose(x)) : matmul(matrix_transpose(x), x);
    return trial.check({gram + cast(arange(shape(gram, -1)), x.dtype())});
  });
}

TEST_CASE("random products under a mask of positions, and their gradients, skip only what is hidden") {
  check_trials(8, "register tiles", "cuBLAS", [](Trial& trial) {
    Random& random = trial.random;
    const std::int64_t rows = random.pick({161, 200}), columns = random.pick({192, 233});
    const Variable a = trial.whole_numbers({rows, 70}, DType::Float64);
    const Variable b = trial.whole_numbers({70, columns}, DType::Float64);
    const Variable lead = arange(columns) - arange(rows)(slice(), newaxis) + random.between(-40, 40);
    const Variable is_seen = random.pick({lead <= 0, lead > 0, (lead <= 0) & (lead > -50), (lead < -30) | (lead > 30)});
    const Variable scores = where(is_seen, matmul(a, b), 0);
    const Variables slopes = grad(sum(scores * scores), Variables{a, b});
    return trial.check(random.pick<Variables>({{scores}, slopes}));
  });
}

TEST_CASE("random products share a packed operand among their batches, steps and parts") {
  check_trials(8, "packed beforehand", "cuBLAS", [](Trial& trial) {
    Random& random = trial.random;
    const std::int64_t width = random.pick({33, 64, 100});
    const Variable x = trial.whole_numbers({2, random.pick({4, 5}), 300, width}, DType::Float64);
    const Variable w = trial.whole_numbers({2, 1, width, width}, DType::Float64);
    const auto step = [&](const Variable& total, const Variable& part) { return total + matmul(part, w[0][0]); };
    const auto steps = [&](const Variable& total, const Variable& parts) { return foldl(step, parts, total); };
    return trial.check(random.pick<Variables>({{matmul(x, w)}, {foldl(steps, x, zeros_like(x[0][0]))}}));
  });
}

TEST_CASE("random scatters add or assign many points in few places, or few points in many") {
  const auto run = [](Trial& trial) {
    Random& random = trial.random;
    const std::int64_t places = random.pick({1, 8, 300, 20'000});
    const std::int64_t points = random.pick({65, 1000, 5000, 30'011});
    const std::int64_t width = random.pick({1, 1, 5});
    // Half of the points may go to one place, as padding tokens do.
    Tensor where_to = Tensor::empty({points}, DType::Int64);
    const int chance = random.pick({0, 50});
    for (std::int64_t& place : where_to.data<std::int64_t>())
      place = random.percent(chance) ? places / 2 : random.between(0, places - 1);
    const DType dtype = random.pick({DType::Float32, DType::Float64, DType::Int32});
    const Variable part = trial.whole_numbers({places, width}, dtype)[trial.argument(where_to)];
    const Variable values = trial.whole_numbers({points, width}, dtype);
    return trial.check({random.percent(75) ? inc_subtensor(part, values) : set_subtensor(part, values)});
  };
  check_trials(32, "scatter", "copies of the target", run);
}

TEST_CASE("random passes over the same rows give each row its own results") {
  check_trials(24, "by rows", " blocks: ", [](Trial& trial) {
    Random& random = trial.random;
    const std::int64_t length = random.pick({3, 10, 64, 500, 3001, 20'000});
    const std::int64_t rows = std::min<std::int64_t>(random.pick({2, 7, 130, 1001}), 1'000'000 / length);
    const int axis = random.below(3);
    std::vector<std::int64_t> extents{rows, random.pick({1, 2})};
    extents.insert(extents.begin() + axis, length);
    const Shape shape(extents);
    const Variable x = trial.whole_numbers(shape, random.pick({DType::Float64, DType::Int64}));
    const Variable lowered = x - max(x, {.axis = axis, .keepdims = true});
    const Variable y = lowered * sum(lowered, {.axis = axis, .keepdims = true});
    return trial.check(
        random.pick<Variables>({{y}, {y, sum(y)}, {min(y, {.axis = axis}), sum(y, {.axis = (axis + 1) % 3})}}));
  });
}

TEST_CASE("random gradients of distances to the nearest point add only the winners' terms, however many tie") {
  check_trials(20, "only the rare terms", "", [](Trial& trial) {
    Random& random = trial.random;
    const DType dtype = random.pick({DType::Float32, DType::Float64});
    const std::int64_t rows = random.pick({1, 9, 300, 2100}), width = random.pick({1, 3, 16, 37});
    // A power of two of equal centres are all the winners, so that each takes an exact share.
    const std::int64_t copies = random.pick({1, 4, 32});
    const std::int64_t count = copies * (copies == 32 ? random.between(1, 2) : random.pick({33, 40, 70}));
    const Variable points = trial.whole_numbers({rows, width}, dtype);
    const Variable centres =
        trial.argument(tile(constant(random.whole_numbers({count / copies, width}, dtype)), {copies, 1}).eval());
    const Variable offsets = cast(arange(count) % (count / copies), dtype) / 128;
    const Variable distances = sum(square(points(slice(), newaxis) - centres), {.axis = -1}) + offsets;
    const Variable cost =
        sum(random.percent(50) ? min(distances, {.axis = 1}) : max(transpose(distances), {.axis = 0}));
    const Variable slope = grad(cost, centres);
    return trial.check(
        random.pick<Variables>({{slope},
                                {slope, grad(cost, points)},
                                {jacobian(sum(slope * centres), points), Rop(slope, centres, centres)}}));
  });
}

TEST_CASE("random scatters to constant ascending positions divide the groups of points among tasks") {
  check_trials(12, "points in order", "scatter", [](Trial& trial) {
    Random& random = trial.random;
    const DType dtype = random.pick({DType::Float64, DType::Int32, DType::Float32});
    std::vector<std::int64_t> positions(random.pick({5, 30'001, 90'000}));
    const int chance = random.pick({0, 1, 30, 100});
    for (std::size_t i = 1; i < positions.size(); ++i)
      positions[i] = positions[i - 1] + (random.percent(chance) ? 1 : 0);
    const Variable at = constant(Tensor(positions)), target = trial.whole_numbers({90'000}, dtype);
    const Variable values = trial.whole_numbers({std::ssize(positions)}, dtype);
    return trial.check(random.pick<Variables>(
        {{inc_subtensor(target[at], values)},
         {set_subtensor(target[at], values)},
         {inc_subtensor(zeros_like(target)[at], values), inc_subtensor(zeros_like(target)[at % 1000], values)}}));
  });
}

}  // namespace
}  // namespace kroton::testing
