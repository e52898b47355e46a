// When a function compiles: for exact extents, for free ones, for stretches, ahead of time, and never.

#include <future>

#include "cuda/stand_in/stand_in.h"
#include "support/helpers.h"

namespace kroton::testing {
namespace {

int compilations(const Function& f) { return f.stats().compilations; }

TEST_CASE("The first call compiles for its extents, and the next shape for all") {
  const Variable x = dmatrix("x");
  const Function f = function({x}, sum(2 * x));
  CHECK(compilations(f) == 0);
  CHECK(f.stats().compile_seconds == 0);
  check_close(f(counting({5, 3}))[0], 210.0);
  check_close(f(Tensor::ones({5, 3}))[0], 30.0);
  CHECK(compilations(f) == 1);
  CHECK(f.stats().compile_seconds > 0);

  for (const std::int64_t rows : {7, 1, 0, 1000, 5, 64}) check_close(f(Tensor::ones({rows, 3}))[0], 6.0 * rows);
  CHECK(compilations(f) == 2);

  // The next variant frees the columns, and inherits the free rows.
  for (const std::int64_t rows : {5, 9, 2}) check_close(f(Tensor::ones({rows, rows + 1}))[0], 2.0 * rows * (rows + 1));
  CHECK(compilations(f) == 3);
}

TEST_CASE("New batch sizes of a training step stop costing compilations after the second") {
  const Variable x = dmatrix("x"), y = dvector("y");
  const Shared w = shared(doubles({1, 1}), "w"), b = shared(doubles({0}), "b");
  const Variable cost = mean(square(dot(x, w) + b - y));
  const Function f = function({x, y}, {cost, grad(cost, w), grad(cost, b)});
  for (const std::int64_t batch : {8, 3, 1, 50, 8, 2}) {
    const Outputs got = f(Tensor::ones({batch, 2}), Tensor::ones({batch}));
    check_close(got[0], 1.0);
    check_close(got[1], doubles({2, 2}));
    check_close(got[2], doubles({2}));
  }
  CHECK(compilations(f) == 2);
}

TEST_CASE("A shared variable's extents are part of a variant") {
  const Shared w = shared(doubles({1}), "w");
  const Function grow = function({}, sum(w), {.updates = {{w, concatenate({w, w})}}});
  for (const double total : {1, 2, 4, 8, 16}) check_close(grow()[0], total);
  CHECK(compilations(grow) == 2);
}

TEST_CASE("An extent that turns out to be 1 stretches, and its gradient is summed back") {
  IN_EVERY_MODE();
  const Variable x = dvector("x"), y = dvector("y");
  const Function f = function({x, y}, {x * y, grad(sum(x * y), x), grad(sum(x * y), y)});
  const auto call = [&](std::int64_t x_extent, std::int64_t y_extent) {
    CAPTURE(x_extent, y_extent);
    const std::int64_t extent = x_extent == 1 ? y_extent : x_extent;
    const Outputs got = f(Tensor::full({x_extent}, 2.0), Tensor::full({y_extent}, 3.0));
    check_close(got[0], Tensor::full({extent}, 6.0));
    check_close(got[1], Tensor::full({x_extent}, x_extent == 1 ? 3.0 * extent : 3.0));
    check_close(got[2], Tensor::full({y_extent}, y_extent == 1 ? 2.0 * extent : 2.0));
  };
  const auto call_each_way = [&](std::int64_t extent) {
    call(extent, extent);
    call(1, extent);
    call(extent, 1);
  };
  call_each_way(4);
  call_each_way(6);
  const int after_two_extents = compilations(f);
  for (const std::int64_t extent : {1, 0, 33, 4}) call_each_way(extent);
  CHECK(compilations(f) == after_two_extents);
  CHECK_ERROR(call(2, 3), ShapeError, "2 and 3");
}

TEST_CASE("A variant that stretches an axis also serves 1 against 1") {
  const Variable x = dvector("x"), y = dvector("y");
  const Function add = function({x, y}, x + y);
  for (const std::int64_t extent : {4, 6, 1}) {
    check_close(add(doubles({1}), Tensor::ones({extent}))[0], Tensor::full({extent}, 2.0));
  }
  CHECK(compilations(add) == 2);
}

TEST_CASE("An extent that is declared free costs no second compilation") {
  const Variable x = dmatrix("x");
  const Function f = function({In(x, {.free_axes = {-2}})}, sum(x, {.axis = 0}));
  for (const std::int64_t rows : {1, 5, 0, 100})
    check_close(f(Tensor::ones({rows, 2}))[0], Tensor::full({2}, 1.0 * rows));
  CHECK(compilations(f) == 1);
  f(Tensor::ones({5, 3}));
  CHECK(compilations(f) == 2);
  CHECK_ERROR_HERE(function({In(x, {.free_axes = {2}})}, x), ShapeError, "axis 2", "x (float64[?, ?])");
}

TEST_CASE("A call that fails its shape checks compiles nothing") {
  const Variable x = dvector("x"), y = dvector("y");
  const Function add = function({x, y}, x + y);
  CHECK_ERROR(add(counting({2}), counting({3})), ShapeError, "2 and 3");
  CHECK(compilations(add) == 0);
  add(counting({2}), counting({2}));
  CHECK_ERROR(add(counting({2}), counting({3})), ShapeError, "2 and 3");
  check_close(add(counting({2}), counting({2}))[0], doubles({0, 2}));
  CHECK(compilations(add) == 1);
}

TEST_CASE("compile makes a variant and its outputs, and runs nothing") {
  IN_EVERY_MODE();
  const Variable x = fmatrix("x"), scale = fscalar("scale");
  const Shared calls = shared(0, "calls");
  const Function f =
      function({x, In(scale, {.value = 2})}, scale * sum(x, {.axis = 1}), {.updates = {{calls, calls + 1}}});
  Outputs outputs = f.compile({{4, 3}});
  REQUIRE(outputs.size() == 1);
  CHECK(outputs[0].shape() == Shape{4});
  CHECK(outputs[0].dtype() == DType::Float32);
  check_close(calls.get_value(), 0);

  const int ahead = compilations(f);
  CHECK(ahead == (f.mode() == Mode::FastCompile ? 0 : 1));
  f.into(outputs, Tensor::ones({4, 3}, DType::Float32));
  check_close(outputs[0], floats({6, 6, 6, 6}));
  CHECK(compilations(f) == ahead);
}

TEST_CASE("compile checks shapes as a call does") {
  IN_EVERY_MODE();
  const Variable x = dvector("x"), y = dvector("y");
  const Function add = function({x, y}, x + y);
  CHECK_ERROR(add.compile({{2}}), TypeError, "2 arguments");
  CHECK_ERROR(add.compile({{2}, {2, 2}}), TypeError, "y (float64[?])", "rank");
  CHECK_ERROR(add.compile({{2}, {-2}}), ShapeError, "negative");
  CHECK_ERROR(add.compile({{2}, {3}}), ShapeError, "2 and 3");
}

TEST_CASE("One variant serves every value of a free extent, whatever is indexed by it") {
  const Variable x = dvector("x"), y = dvector("y"), steps = arange(shape(y, 0));
  const auto frozen = [&](const Variable& output) {
    const Function f = function({In(x, {.free_axes = {0}}), In(y, {.free_axes = {0}})}, {output, sum(y)});
    f.compile({{3000}, {5}});
    f.freeze();
    return f;
  };
  const Function strided = frozen(x[2 * steps]);
  check_close(strided(counting({0}), counting({0}))[0], doubles({}));
  check_close(strided(doubles({7}), counting({1}))[0], doubles({7}));
  CHECK_THROWS_AS(strided(counting({3}), counting({9})), IndexError);
  check_close(frozen(x[1 - steps])(doubles({4, 5, 6}), counting({3}))[0], doubles({5, 4, 6}));
  check_close(frozen(inc_subtensor(x[slice(2, none)], 1.0))(doubles({4, 5}), counting({1}))[0], doubles({4, 5}));
}

TEST_CASE("A frozen function serves the shapes that it has code for, and refuses the rest") {
  const Variable x = dmatrix("x"), y = dvector("y");
  const Shared calls = shared(0, "calls");
  const Function f = function({In(x, {.free_axes = {0}}), y}, sum(x * y),
                              {.updates = {{calls, calls + 1}}, .mode = GENERATE(Mode::FastRun, Mode::Debug)});
  f.compile({{4, 3}, {3}});
  f.freeze();
  check_close(f(Tensor::ones({9, 3}), counting({3}))[0], 27.0);
  CHECK_ERROR(f(Tensor::ones({4, 2}), counting({2})), CompilationError, "frozen", "x (float64[4, 2])");
  CHECK_ERROR(f(Tensor::ones({4, 3}), counting({1})), CompilationError, "frozen", "y (float64[1])");
  CHECK_ERROR(f(Tensor::ones({4, 3}), counting({2})), ShapeError, "3 and 2");
  CHECK_ERROR(f.compile({{4, 2}, {2}}), CompilationError, "frozen");
  check_close(f(Tensor::ones({1, 3}), counting({3}))[0], 3.0);
  check_close(calls.get_value(), 2);
  CHECK(compilations(f) == 1);
}

TEST_CASE("Long shape arithmetic and masks of positions cost no compilation for each size") {
  const Variable x = dvector("x");
  constexpr int copies = 80;
  const Variable joined = concatenate(std::vector(copies, x));
  const Variable evens = x[arange(shape(x, 0)) % 2 == 0];
  const Function f = function({x}, {grad(sum(joined), x), size(evens)});
  for (std::int64_t length = 3; length < 8; ++length) {
    const Outputs got = f(counting({length}));
    CHECK(got[0] == Tensor::full({length}, double{copies}));
    CHECK(got[1] == Tensor((length + 1) / 2));
  }
  CHECK(f.stats().compilations == 2);
}

/// A sum of seven vectors, which needs a variant for each choice of those that stretch.
class Stretching {
 public:
  static constexpr int max_variants = 64;

  Stretching() {
    List<In> inputs;
    Variable total = cumsum(shared(Tensor::ones({2})));
    for (int i = 0; i < count; ++i)
      total = total + inputs.emplace_back(dvector(), InOptions{.free_axes = {0}}).variable;
    f = function(inputs, cumsum(total), {.profile = config().device == Device::Cpu});
  }

  /// Vector i stretches if bit i of `way` is set.
  static std::vector<Shape> shapes(int way) {
    std::vector<Shape> all;
    for (int i = 0; i < count; ++i) all.push_back({2 - (way >> i & 1)});
    return all;
  }

  bool gives_the_sum(int way) const {
    std::vector<Tensor> arguments;
    for (const Shape& shape : shapes(way)) arguments.push_back(Tensor::full(shape, 1.0 * way));
    return f.call(arguments)[0] == doubles({1.0 + count * way, 3.0 + 2 * count * way});
  }

  int compilations_for(int way) const {
    const int before = compilations(f);
    CHECK(gives_the_sum(way));
    return compilations(f) - before;
  }

  Function f;

 private:
  static constexpr int count = 7;
};

TEST_CASE("A function keeps its latest variants, and those that were compiled ahead") {
  const ScopedConfig device(GENERATE("device=cpu", "device=cuda"));
  use_stand_in();
  const Stretching sum;
  sum.f.compile(Stretching::shapes(0));
  for (int way = 1; way <= Stretching::max_variants; ++way) CHECK(sum.compilations_for(way) == 1);
  for (const int way : {1, 1, 1, 0}) CHECK(sum.compilations_for(way) == 0);
  CHECK(sum.compilations_for(Stretching::max_variants + 1) == 1);
  CHECK(sum.compilations_for(2) == 1);
  for (const int way : {0, 1, Stretching::max_variants}) CHECK(sum.compilations_for(way) == 0);
}

TEST_CASE("A variant that is dropped still serves the threads that have it") {
  const Stretching sum;
  const Stretching replica = [&] {
    Stretching copy = sum;
    copy.f = sum.f.copy();
    return copy;
  }();
  REQUIRE(replica.gives_the_sum(0));
  std::atomic<bool> is_done = false;
  auto steady = std::async(std::launch::async, [&] {
    bool is_right = true;
    for (; !is_done; std::this_thread::yield()) is_right = is_right && replica.gives_the_sum(0);
    return is_right;
  });
  const auto go_through = [&](int first) {
    bool is_right = true;
    for (int way = first; way < Stretching::max_variants + 16; way += 2) is_right = is_right && sum.gives_the_sum(way);
    return is_right;
  };
  auto odd = std::async(std::launch::async, go_through, 1);
  CHECK(go_through(2));
  CHECK(odd.get());
  is_done = true;
  CHECK(steady.get());
  CHECK(sum.compilations_for(0) == 1);
  CHECK(std::ranges::max(sum.f.profile().kernels, {}, &Profile::Kernel::variant).variant == compilations(sum.f) - 1);
}

}  // namespace
}  // namespace kroton::testing
