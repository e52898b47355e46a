// Each schedule at the extents where it changes course: vectors and their tails, register tiles, panels, blocks and
// tasks. The data are small whole numbers, so results must equal the reference's, and they lie against guard pages.

#include <kroton/kroton.h>

#include <cmath>
#include <limits>
#include <numeric>

#include "support/ballast.h"
#include "support/catch.h"
#include "support/exactness.h"
#include "support/guarded_memory.h"
#include "support/helpers.h"
#include "support/random_data.h"
#include "support/targets.h"

namespace kroton::testing {
namespace {

using Lengths = std::vector<std::int64_t>;

/// Every length up to `dense`, and then the neighbours of each boundary.
Lengths lengths(std::int64_t dense, std::initializer_list<std::int64_t> boundaries) {
  Lengths list(dense + 1);
  std::iota(list.begin(), list.end(), 0);
  for (const std::int64_t boundary : boundaries) list.insert(list.end(), {boundary - 1, boundary, boundary + 1});
  return list;
}

/// Native code for any extents, beside the reference. The first call's extents choose the schedule.
class Comparison {
 public:
  Comparison(const TargetSettings& target, const Variables& inputs, const Variables& outputs)
      : inputs_(inputs),
        native_(target.compile(with_free_axes(inputs), outputs)),
        reference_(reference_function(inputs, outputs)) {}

  void check_shapes(const std::vector<Shape>& shapes) {
    std::vector<Tensor> arguments;
    for (std::size_t i = 0; i < shapes.size(); ++i)
      arguments.push_back(random_.whole_numbers(shapes[i], inputs_[i].dtype()));
    CAPTURE(shapes);
    check(arguments);
  }

  Outputs check(const std::vector<Tensor>& arguments) const {
    Outputs expected = reference_.call(arguments);
    for (const Edge edge : {Edge::First, Edge::Last}) {
      GuardedMemory memory(edge);
      const Outputs found = memory.call(native_, arguments, expected);
      for (std::size_t output = 0; output < found.size(); ++output) {
        CAPTURE(output);
        REQUIRE(difference(found[output], expected[output]) == "");
      }
    }
    return expected;
  }

  const Function& native() const { return native_; }

 private:
  static List<In> with_free_axes(const Variables& inputs) {
    List<In> list(inputs);
    for (In& in : list) {
      for (int axis = 0; axis < in.variable.ndim(); ++axis) {
        if (in.variable.type().shape[axis] == unknown) in.options.free_axes.push_back(axis);
      }
    }
    return list;
  }

  Variables inputs_;
  Function native_;
  Function reference_;
  Random random_{1};
};

const Slice backwards = slice(none, none, -1);

TEST_CASE("maps of every length") {
  const TargetSettings target = GENERATE(from_range(every_target));
  const DType dtype = GENERATE(DType::Float32, DType::Float64, DType::Int8);
  CAPTURE(target, dtype);
  const Variable x = vector("x", dtype);
  const Variable y = wvector("y");
  Comparison maps(target, {x, y},
                  {x * x + 1, where(y > 0, x[backwards], x) < y, x[slice(none, none, 2)] * 2, x[slice(1, none)] - 1});
  maps.check_shapes({{5000}, {5000}});
  for (const std::int64_t n : lengths(140, {256, 512, 65'536})) maps.check_shapes({{n}, {n}});
}

TEST_CASE("maps that transpose and broadcast, with long rows and with short ones") {
  const TargetSettings target = GENERATE(from_range(every_target));
  const std::int64_t usual_columns = GENERATE(3, 200);
  CAPTURE(target, usual_columns);
  const Variable x = fmatrix("x");
  const Variable by_column = fvector("by_column");
  const Variable by_row = fcol("by_row");
  Comparison maps(target, {x, by_column, by_row}, {x * by_column + by_row, transpose(x - by_row)});
  const auto check = [&](std::int64_t m, std::int64_t n) { maps.check_shapes({{m, n}, {n}, {m, 1}}); };
  check(500, usual_columns);
  for (const std::int64_t n : lengths(35, {64, 128, 2048})) {
    check(n, 19);
    check(19, n);
  }
}

TEST_CASE("reductions of vectors of every length") {
  const TargetSettings target = GENERATE(from_range(every_target));
  const DType dtype = GENERATE(DType::Float32, DType::Float64, DType::Int16);
  CAPTURE(target, dtype);
  const Variable x = vector("x", dtype);
  // Each extreme moves with the length, so that a lost tail or block shows.
  const Variable rising =
      concatenate({x + cast(arange(size(x)), dtype), zeros({1}, dtype)})[slice(none, maximum(size(x), 1))];
  Comparison totals(target, {x}, {sum(x), dot(x, x[backwards]), any(x > 2), max(rising), argmin(-rising)});
  totals.check_shapes({{50'000}});
  for (const std::int64_t n : lengths(140, {256, 512, 1024, 2048, 4096, 8192, 16'384, 131'072}))
    totals.check_shapes({{n}});
}

TEST_CASE("reductions along rows and down columns") {
  const TargetSettings target = GENERATE(from_range(every_target));
  const Shape usual = GENERATE(Shape{300, 300}, Shape{5000, 3}, Shape{3, 5000});
  CAPTURE(target, usual);
  const Variable x = fmatrix("x");
  Comparison totals(target, {x}, {sum(x, {.axis = 0}), sum(x * x, {.axis = 1}), sum(x(slice(), slice(1, none)))});
  totals.check_shapes({usual});
  for (const std::int64_t n : lengths(20, {32, 64, 128, 256, 2048, 8192})) {
    totals.check_shapes({{n, 19}});
    totals.check_shapes({{19, n}});
  }
}

TEST_CASE("reductions of a known length, on both sides of the longest that is not cut into blocks") {
  const TargetSettings target = GENERATE(from_range(every_target));
  const std::int64_t length = GENERATE(256, 257, 4096, 4097, 16'384, 16'385);
  CAPTURE(target, length);
  const Variable rows = input({DType::Float32, {5, length}});
  const Variable columns = input({DType::Float32, {length, 21}});
  Comparison(target, {rows, columns}, {sum(rows, {.axis = 1}), sum(columns, {.axis = 0})})
      .check_shapes({{5, length}, {length, 21}});
}

TEST_CASE("dependent passes over the same rows, across blocks of rows") {
  const TargetSettings target = GENERATE(from_range(every_target));
  const std::int64_t columns = GENERATE(3, 67);
  CAPTURE(target, columns);
  const Variable x = input({DType::Float32, {unknown, columns}});
  const ReduceOptions each_row{.axis = 1, .keepdims = true};
  const Variable centred = x - max(x, each_row);
  const Variable weighted = centred - sum(centred * centred[backwards], each_row) % 5;
  const Variable spread = weighted * x - min(weighted, each_row);
  Comparison passes(target, {x}, {spread, sum(spread, {.axis = 0}), max(centred + spread, {.axis = 1})});
  passes.check_shapes({{3000, columns}});
  for (const std::int64_t rows : lengths(17, {32, 64, 128, 256, 4096})) passes.check_shapes({{rows, columns}});
}

TEST_CASE("matrix products across tiles, panels and blocks") {
  const TargetSettings target = GENERATE(from_range(every_target));
  const auto [dtype, is_transposed] =
      GENERATE(std::pair(DType::Float32, false), std::pair(DType::Float32, true), std::pair(DType::Float64, false));
  CAPTURE(target, dtype, is_transposed);
  const Variable a = matrix("a", dtype);
  const Variable b = matrix("b", dtype);
  const Variable bias = vector("bias", dtype);
  const Variable product = is_transposed ? dot(transpose(a), transpose(b)) : dot(a, b);
  Comparison layer(target, {a, b, bias}, {relu(product + bias), product > 0});
  const auto check = [&, flip = is_transposed](std::int64_t m, std::int64_t k, std::int64_t n) {
    layer.check_shapes({flip ? Shape{k, m} : Shape{m, k}, flip ? Shape{n, k} : Shape{k, n}, {n}});
  };
  check(288, 256, 256);
  for (const std::int64_t m : lengths(17, {72, 144, 288})) check(m, 9, 67);
  for (const std::int64_t k : lengths(3, {128, 256, 512})) check(13, k, 67);
  for (const std::int64_t n : lengths(33, {48, 64, 128, 256})) check(13, 9, n);
  check(301, 270, 263);
}

TEST_CASE("products of great depth, and with a left operand whose rows are a page apart") {
  const TargetSettings target = GENERATE(from_range(every_target));
  CAPTURE(target);
  const Variable a = input({DType::Float32, {unknown, 20}}, "a"), b = input({DType::Float32, {unknown, 9}}, "b");
  Comparison deep(target, {a, b}, {relu(dot(transpose(a), b) + 1)});
  for (const std::int64_t k : {20'001, 0, 1, 255, 700}) deep.check_shapes({{k, 20}, {k, 9}});

  const Variable wide = input({DType::Float32, {unknown, 1024}}, "wide"), c = fmatrix("c");
  Comparison colliding(target, {wide, c}, {dot(transpose(wide(slice(), slice(0, 1021))), c)});
  for (const std::int64_t k : {300, 0, 1}) colliding.check_shapes({{k, 1024}, {k, 201}});
}

TEST_CASE("sums over pairs of short rows, and down the columns of a large matrix") {
  const TargetSettings target = GENERATE(from_range(every_target));
  CAPTURE(target);
  const Variable x = input({DType::Float64, {unknown, 3}}, "x"), y = input({DType::Float64, {unknown, 3}}, "y");
  const Variable squares = square(x(slice(), newaxis) - y[newaxis]);
  Comparison pairs(target, {x, y}, {sum(squares, {2}), sum(squares, {0})});
  for (const std::int64_t n : {300, 0, 2, 17}) pairs.check_shapes({{n, 3}, {301 - n, 3}});

  const Variable m = dmatrix("m");
  Comparison(target, {m}, {sum(m, {0}), max(m, {1})}).check_shapes({{701, 803}});
}

TEST_CASE("batched products over several summed axes") {
  const TargetSettings target = GENERATE(from_range(every_target));
  CAPTURE(target);
  const Variable a = ftensor4("a");
  const Variable b = ftensor4("b");
  Comparison products(target, {a, b}, {einsum("bikl,lbjk->bij", {a, b}) * 2});
  const auto check = [&](std::int64_t batch, std::int64_t k, std::int64_t l) {
    products.check_shapes({{batch, 13, k, l}, {l, batch, 35, k}});
  };
  check(4, 5, 40);
  for (const std::int64_t n : lengths(3, {40})) {
    check(n, 5, 7);
    check(3, n, 7);
    check(3, 5, n);
  }
}

TEST_CASE("rows of NaN that where leaves out add nothing to a product's gradient") {
  const TargetSettings target = GENERATE(from_range(every_target));
  CAPTURE(target);
  const Variable x = fmatrix("x");
  const Variable w = fmatrix("w");
  const Variable is_valid = all(isfinite(x), {.axis = 1, .keepdims = true});
  const Comparison gradients(target, {x, w}, grad(sum(where(is_valid, square(dot(x, w)), 0)), {w, x}));
  Random random(1);
  for (const auto [rows, inner, columns] : {std::array{300, 150, 70}, {7, 5, 3}, {129, 17, 65}, {600, 9, 17}}) {
    CAPTURE(rows, inner, columns);
    Tensor data = random.whole_numbers({rows, inner}, DType::Float32, 1);
    for (const int row : {0, rows / 2, rows - 1})
      data.data<float>()[row * inner + random.below(inner)] = row == 0 ? HUGE_VALF : std::nanf("");
    for (const Tensor& gradient : gradients.check({data, random.whole_numbers({inner, columns}, DType::Float32, 1)}))
      CHECK(std::ranges::all_of(gradient.data<float>(), [](float slope) { return std::isfinite(slope); }));
  }
}

TEST_CASE("running sums and sorts along either axis") {
  const TargetSettings target = GENERATE(from_range(every_target));
  CAPTURE(target);
  const Variable x = fmatrix("x");
  Comparison lines(target, {x}, {cumsum(x, {0}), cumsum(x, {1}), argsort(x, {0}), sort(x, {1})});
  lines.check_shapes({{100, 100}});
  for (const std::int64_t n : lengths(20, {32, 64, 1024})) {
    lines.check_shapes({{n, 19}});
    lines.check_shapes({{19, n}});
  }
}

TEST_CASE("gathers, scatters with repeats, and masks of every length") {
  const TargetSettings target = GENERATE(from_range(every_target));
  CAPTURE(target);
  const Variable table = fmatrix("table");
  const Variable at = ivector("at");
  const Variable rows = fmatrix("rows");
  const Variable first = rows(slice(), 0);
  Comparison moves(target, {table, at, rows},
                   {table[at] * rows, table(at, -1), inc_subtensor(table[at], rows), set_subtensor(table[at], rows),
                    inc_subtensor(table(at, 0), first), first[at > 0]});
  const auto check = [&](std::int64_t count, std::int64_t width) {
    moves.check_shapes({{4, width}, {count}, {count, width}});
  };
  check(1000, 40);
  for (const std::int64_t n : lengths(35, {64, 4096})) {
    check(n, 19);
    check(19, n + 1);
  }
}

TEST_CASE("kernels of the highest rank") {
  const Shape twos = std::vector<std::int64_t>(max_rank, 2);
  const Shape fewer = std::vector<std::int64_t>(9, 2);
  const Variable x = input({DType::Float32, twos});
  const Variable y = input({DType::Float32, fewer});
  Comparison({}, {x, y},
             {transpose(x) - x, sum(transpose(x), {.axis = {1, 3, 5, 7, 9, 11, 13, 15}}), argsort(transpose(x), {7}),
              tensordot(x, transpose(y), {0, 2, 4, 6, 8}, {8, 0, 6, 2, 4})})
      .check_shapes({twos, fewer});
}

TEST_CASE("math gives the same bits alone, in a ragged vector and as a called routine") {
  const DType dtype = GENERATE(DType::Float32, DType::Float64);
  const TargetSettings target = GENERATE(every_target.front(), every_target.back());
  CAPTURE(target, dtype);
  // Ordinary values beside those that take a rare path or many steps.
  const Tensor values =
      doubles({0.3, 1e22, -2.5, not_a_number, 7, 1e-40, -infinity, 30, -1e30, -0.75, 1e5}).astype(dtype);
  const auto math_of = [](const Variable& x) {
    return Variables{exp(x), log(x), tanh(x), sin(x), tan(x), erfc(x), lgamma(x), digamma(x), pow(x, x), fmod(x, 0.7)};
  };
  const Variable one = scalar("one", dtype);
  const Function alone = target.compile({one}, math_of(one));
  const Variable all = vector("all", dtype);
  for (const Effort effort : {Effort::Full, Effort::Compact}) {
    Variables outputs = math_of(all);
    outputs.push_back(ballast(effort));
    const Outputs together = target.compile({all}, outputs)(values);
    for (std::int64_t i = 0; i < values.size(); ++i) {
      const Outputs expected = alone(Tensor(values.at<double>({i})).astype(dtype));
      for (std::size_t output = 0; output < expected.size(); ++output) {
        CAPTURE(effort, i, output);
        CHECK(difference(together[output].at<double>({i}), expected[output].item<double>()) == "");
      }
    }
  }
}

TEST_CASE("more work on one array than a kernel holds") {
  const TargetSettings target = GENERATE(from_range(every_target));
  CAPTURE(target);
  const Variable x = fmatrix("x");
  Variable y = x;
  Variables outputs;
  for (int step = 1; step <= 120; ++step) {
    y = clip(step % 7 - y, -step, step) + x;
    if (step % 8 == 0) outputs.push_back(sum(y, {.axis = 1}));
  }
  outputs.push_back(y);
  Comparison chain(target, {x}, outputs);
  chain.check_shapes({{37, 131}});
  chain.check_shapes({{3, 5}});
}

TEST_CASE("a choice between floats reads nothing past its operands in a function too large to optimise") {
  // LLVM's fast instruction selection would fold the load of one float into a blend that reads four.
  const Variable x = fvector("x");
  const Variable y = fvector("y");
  const Variable z = dvector("z");
  Comparison choices({}, {x, y, z},
                     {where(x > 0, y, 0), where(cast(x, DType::Float64) > 0, z, 0), ballast(Effort::Minimal)});
  for (const std::int64_t n : {3, 1, 17}) choices.check_shapes({{n}, {n}, {n}});
  CHECK(effort_of(choices.native()) == Effort::Minimal);
}

TEST_CASE("long float32 sums stay accurate") {
  // No total takes more than 256 additions in float32, each of which errs by at most half a unit in the last place.
  // A plain loop would stop growing before it was halfway.
  constexpr double allowed = 128 * std::numeric_limits<float>::epsilon();
  constexpr std::int64_t rows = 50'000'003;
  constexpr float term = 0.1F;
  const TargetSettings target = GENERATE(from_range(every_target));
  CAPTURE(target);
  const Variable terms = fvector("terms");
  const Variable x = broadcast_to(terms, {rows, 4});
  const Variable ones = ones_like(x)(slice(), 0);
  const Function totals = target.compile({terms}, {sum(x) / 4, mean(x) * rows, sum(x, {.axis = 0}), dot(ones, x)});
  const Outputs found = totals(Tensor::full({4}, term));
  for (std::size_t output = 0; output < found.size(); ++output) {
    CAPTURE(output);
    for (const double total : found[output].to_vector<double>())
      CHECK_THAT(total, WithinRel(double{term} * rows, allowed));
  }
}

}  // namespace
}  // namespace kroton::testing
