// The special schedules, at sizes that cross their boundaries. Each program runs between guard pages, at every
// vector width, on 1, 2 and 5 threads, with exact or free extents, and in an export.

#include <bit>
#include <cmath>

#include "export_driver/exported_function.h"
#include "support/guarded_memory.h"
#include "support/listings.h"
#include "support/random_data.h"
#include "support/targets.h"

namespace kroton::testing {
namespace {

/// The inputs of a program, and their values.
class Trial {
 public:
  explicit Trial(std::uint64_t seed) : random(seed), seed_(seed), is_free_(random.percent(35)) {}

  /// Only axes longer than 8 can be free, so that the short axes stay known.
  Variable argument(const Tensor& value) {
    Shape known = value.shape();
    std::vector<int> free_axes;
    for (int axis = 0; axis < value.ndim(); ++axis) {
      if (!is_free_ || known[axis] <= 8) continue;
      known[axis] = unknown;
      free_axes.push_back(axis);
    }
    const Variable variable = input({value.dtype(), known});
    inputs_.emplace_back(variable, InOptions{.free_axes = free_axes});
    arguments_.push_back(value);
    return variable;
  }
  Variable whole_numbers(const Shape& shape, DType dtype) { return argument(random.whole_numbers(shape, dtype)); }

  /// The results must equal the reference's exactly. Returns the schedules that the kernels got.
  std::string check(const Variables& outputs, bool compares_bits = false) {
    TargetSettings target = every_target[seed_ % every_target.size()];
    CAPTURE(target, is_free_, pp(outputs.front()));
    const Function reference = reference_function(inputs_, outputs);
    const Outputs want = reference.call(arguments_);
    const auto check_equal = [&](const auto& got) {
      for (std::size_t i = 0; i < want.size(); ++i) {
        CAPTURE(i, want[i].shape());
        const bool is_equal = compares_bits ? std::ranges::equal(got[i].bytes(), want[i].bytes()) : got[i] == want[i];
        CHECK(is_equal);
      }
    };
    for (const int threads : {1, 2, 5}) {
      target.threads = threads;
      GuardedMemory memory(threads == 2 ? Edge::First : Edge::Last);
      check_equal(memory.call(target.compile(inputs_, outputs), arguments_, {want.begin(), want.size()}));
    }
    if (seed_ % 3 == 0 && config().device == Device::Cpu) check_equal(ExportedFunction(reference, {}).call(arguments_));

    const Function profiled =
        function(inputs_, outputs, {.on_unused_input = Policy::Ignore, .mode = Mode::FastRun, .profile = true});
    profiled.call(arguments_);
    return to_string(profiled.profile());
  }

  Random random;

 private:
  std::uint64_t seed_;
  bool is_free_;
  List<In> inputs_;
  std::vector<Tensor> arguments_;
};

/// Runs a trial for each seed. Some trial must have got the schedule that is named for the device.
void check_trials(int count, const std::string& schedule, const std::string& on_gpu,
                  const std::function<std::string(Trial&)>& run) {
  std::string schedules;
  for (const std::uint64_t seed : seeds(count)) {
    CAPTURE(seed);
    Trial trial(seed);
    schedules += run(trial);
  }
  const std::string& wanted = config().device == Device::Cpu ? schedule : on_gpu;
  CHECK((schedules.find(wanted) != std::string::npos));
}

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
  check_trials(12, "recurrence", "a block for each piece", [](Trial& trial) {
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

}  // namespace
}  // namespace kroton::testing
