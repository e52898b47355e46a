// Random programs around a table of all pairs, such as the scores of attention, which tiling regions keep from being
// stored whole. Each is compared with the same program compiled without regions, and for small sizes with the
// reference.
//
//   KROTON_TEST_FIRST_SEED=17 KROTON_TEST_SEEDS=1 build/bin/kroton-property-tests "random tables*"

#include <kroton/nn.h>

#include "export_driver/exported_function.h"
#include "support/guarded_memory.h"
#include "support/listings.h"
#include "support/random_data.h"
#include "support/targets.h"

namespace kroton::testing {
namespace {

using V = const Variable&;

/// Another table of the shape [heads, rows, columns].
Variable random_change(Random& random, V table) {
  const int axis = random.pick({1, 2, 2, 2});
  const ReduceOptions along{.axis = axis, .keepdims = true};
  const Variable rows = dimshuffle(arange(shape(table, 1)), {0, 'x'}), columns = arange(shape(table, 2));
  switch (random.below(10)) {
    case 0:
      return softmax(table, {axis});
    case 1: {
      const Variable raised = exp(table - max(table, along));
      return raised / sum(raised, along);
    }
    case 2:
      return where(columns <= rows, table, 0);
    case 3:
      return table - mean(table, {.axis = random.pick<Axes>({0, 1, 2, {1, 2}, {0, 1, 2}}), .keepdims = true});
    case 4:
      return cumsum(table, {axis}) / 100;
    case 5:
      return table * table(slice(), slice(), slice(none, none, -1));
    case 6:
      return ifelse(max(table) > 0.7, table + 1, sin(table));
    case 7:
      return inc_subtensor(table(slice(), slice(0, 2)), mean(table));
    default:
      return tanh(table) + 0.5 * table;
  }
}

Variable random_summary(Random& random, V table, V queries, V values) {
  switch (random.below(5)) {
    case 0:
      return matmul(matrix_transpose(table), queries);
    case 1:
      return max(table, {.axis = random.pick<Axes>({1, 2, {0, 1}, {0, 2}})});
    case 2:
      return sum(square(table), {.axis = random.pick<Axes>({1, 2, {0, 1}, {1, 2}})});
    default:
      return matmul(table, values);
  }
}

Variable random_loss(Random& random, V y) {
  switch (random.below(5)) {
    case 0:
      return sum(square(y));
    case 1:
      return sum(square(sum(sin(y), {.axis = std::min(y.ndim() - 1, 1)})));
    case 2:
      return ifelse(sum(y) > 0, sum(sin(y)), sum(cos(y)));
    case 3: {
      const auto body = [&](const ScanStep& at) { return StepResults{.next = sin(at.states[0]) + y}; };
      return sum(scan({.states = {y}, .steps = 2}, body).last[0]);
    }
    default:
      return sum(sin(y - mean(y)));
  }
}

struct Program {
  Program(Random& random, std::int64_t depth)
      : q(input({DType::Float64, {unknown, unknown, depth}}, "q")), k(input(q.type(), "k")) {
    // Heads may have keys in common, and may lie side by side in memory.
    const Variable keys = random.percent(25) ? k[0] : k;
    const Variable queries = random.percent(25) ? transpose(sin(transpose(q, {1, 0, 2})), {1, 0, 2}) : q;
    const auto attend = [&](V from) {
      Variable table = matmul(from, matrix_transpose(keys));
      for (std::int64_t left = random.between(1, 3); left > 0; --left) table = random_change(random, table);
      return table;
    };
    const auto layer = [&](V from) { return tanh(matmul(attend(from), keys) / 16); };
    const auto body = [&](const ScanStep& at) { return StepResults{.next = layer(at.states[0])}; };
    const int layers = random.below(8);
    const Variable from = layers == 0   ? layer(queries)
                          : layers == 1 ? scan({.states = {queries}, .steps = 2}, body).last[0]
                                        : queries;
    const Variable table = attend(from);
    for (std::int64_t left = random.between(1, 2); left > 0; --left)
      outputs.push_back(random_summary(random, table, from, keys));
    if (random.percent(70))
      std::ranges::copy(grad(random_loss(random, outputs.front()), Variables{q, k}), std::back_inserter(outputs));
  }

  Variable q, k;
  Variables outputs;
};

void check_all_near(const Outputs& got, const Outputs& want) {
  for (std::size_t i = 0; i < want.size(); ++i) {
    CAPTURE(i);
    // Some of these gradients are 0 but for rounding, so the scale is at least 1.
    const std::vector<double> found = got[i].to_vector<double>(), wanted = want[i].to_vector<double>();
    double scale = 1, error = 0;
    REQUIRE(got[i].shape() == want[i].shape());
    for (std::size_t j = 0; j < wanted.size(); ++j) {
      scale = std::max(scale, std::abs(wanted[j]));
      error = std::abs(found[j] - wanted[j]) <= error ? error : std::abs(found[j] - wanted[j]);
      if (std::isnan(error)) break;
    }
    CHECK(error <= 1e-8 * scale);
  }
}

TEST_CASE("random tables of pairs give the same values in regions as without, and the same bits on any threads") {
  int tiled = 0;
  for (const std::uint64_t seed : seeds(10)) {
    Random random(seed);
    const std::int64_t depth = random.between(2, 9);
    const bool is_free = random.percent(60);
    const Program program(random, depth);
    TargetSettings target = every_target[seed % every_target.size()];
    CAPTURE(seed, target, is_free);
    const std::vector<int> free_axes = !is_free             ? std::vector<int>()
                                       : random.percent(40) ? std::vector{0, 1}
                                                            : std::vector{1};
    const List<In> inputs{{program.q, {.free_axes = free_axes}}, {program.k, {.free_axes = free_axes}}};
    const Function native = target.compile(inputs, program.outputs);
    target.threads = 1;
    const Function serial = target.compile(inputs, program.outputs);
    const Function plain =
        function(inputs, program.outputs,
                 {.mode = Mode::FastRun, .disable_rewrites = {"grouping by rows", "splitting by rows"}});

    const std::int64_t heads = random.between(2, 5);
    const std::vector<Shape> sizes =
        is_free ? std::vector<Shape>{{heads, 301, 270}, {heads, 7, 5}, {heads, 640, 512}}
                : std::vector<Shape>{{heads, random.pick({384, 517, 1280}), random.pick({401, 1024})}};
    for (const Shape& size : sizes) {
      CAPTURE(size);
      const std::vector arguments{random.fractions({size[0], size[1], depth}, DType::Float64, 1),
                                  random.fractions({size[0], size[2], depth}, DType::Float64, 1)};
      const Outputs want =
          size[1] < 10 ? reference_function(inputs, program.outputs).call(arguments) : plain.call(arguments);
      GuardedMemory memory(Edge::Last);
      const Outputs got = memory.call(native, arguments, {want.begin(), want.size()});
      check_all_near(got, want);
      CHECK(std::ranges::equal(got, serial.call(arguments)));
    }
    tiled += has_kernel(native, "in blocks: ") ? 1 : 0;
  }
  CHECK(tiled > 0);
}

TEST_CASE("attention in a region copes with no heads, no queries and no keys, here and in an export") {
  const Variable q = input({DType::Float64, {unknown, unknown, 4}}, "q"),
                 k = input({DType::Float64, {unknown, unknown, 4}}, "k");
  for (const bool shares_keys : {false, true}) {
    const Variable keys = shares_keys ? sum(k, {.axis = 0}) : k;
    const Variable y = matmul(tanh(matmul(q, matrix_transpose(keys))), keys);
    const Variables slopes = grad(sum(square(y - sum(y) / 1000)), Variables{q, k}), outputs{y, slopes[0], slopes[1]};
    const Function native =
        function({{q, {.free_axes = {0, 1}}}, {k, {.free_axes = {0, 1}}}}, outputs, {.mode = Mode::FastRun});
    const Function reference = reference_function({q, k}, outputs);
    ExportedFunction exported(reference, {});
    Random random(0);
    for (const Shape& size : {Shape{3, 200, 150}, Shape{0, 9, 7}, Shape{2, 0, 7}, Shape{2, 9, 0}, Shape{4, 131, 260}}) {
      CAPTURE(shares_keys, size);
      const std::vector arguments{random.fractions({size[0], size[1], 4}, DType::Float64, 1),
                                  random.fractions({size[0], size[2], 4}, DType::Float64, 1)};
      const Outputs want = reference.call(arguments);
      check_all_near(native.call(arguments), want);
      check_all_near(exported.call(arguments), want);
      CHECK(has_kernel(native, "in blocks: "));
    }
  }
}

}  // namespace
}  // namespace kroton::testing
