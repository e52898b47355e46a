// The print and assert ops.

#include "support/helpers.h"

namespace kroton::testing {
namespace {

TEST_CASE("print passes its value on, and says it once a call") {
  IN_EVERY_MODE();
  const Variable x = dvector("x"), seen = print(x * 2, "twice {x}");
  const Function f = function({x}, seen + sum(seen));
  CHECK(printed_by([&] { f.compile({{2}}); }).empty());
  CHECK(printed_by([&] { check_close(f(doubles({1, 2}))[0], doubles({8, 10})); }) == "twice {x}: [2, 4]\n");
  CHECK(printed_by([&] { f(doubles({})), f(doubles({3})); }) == "twice {x}: []\ntwice {x}: [6]\n");
}

TEST_CASE("print says it once where Debug mode runs the reference again") {
  const Variable x = fvector("x");
  int runs = 0;
  const ExternalOp counted({.name = "counted",
                            .results_like = [](const Variables& inputs) { return inputs; },
                            .compute = [&](auto inputs, auto results) { results[0] = inputs[0], ++runs; }});
  // The difference is all rounding error, in which the two sides differ.
  const Variable y = counted(print(x, "x"))[0];
  const Function f = function({x}, square(sin(y)) + square(cos(y)) - 1, {.mode = Mode::Debug});
  const std::string text = printed_by([&] { f(counting({100}, DType::Float32)); });
  CHECK(runs > 2);
  CHECK(std::ranges::count(text, ':') == 1);
}

TEST_CASE("Prints are neither merged nor folded, and are silent if their values are unused") {
  IN_EVERY_MODE();
  const Variable x = dvector("x");
  const Function twins = function({x}, print(x, "x") + print(x, "x"));
  CHECK(printed_by([&] { twins(doubles({1})); }) == "x: [1]\nx: [1]\n");
  CHECK(printed_by([] {
          const Function f = function({}, print(constant(3), "three") * 2);
          f(), f();
        }) == "three: 3\nthree: 3\n");
  CHECK(printed_by([&] { function({x}, shape(print(x, "x"), 0))(doubles({1})); }).empty());
}

TEST_CASE("Gradients and batches pass through print") {
  IN_EVERY_MODE();
  const Variable x = dscalar("x"), xs = dvector("xs"), cost = square(print(3 * x, "inner"));
  CHECK(printed_by([&] { check_values({{x, 2.0}}, {{cost, 36.0}, {grad(cost, x), 36.0}}); }) == "inner: 6\n");
  CHECK(printed_by([&] { check_values({{xs, doubles({1, 2})}}, {{vectorize(cost, {{x, xs}}), doubles({9, 36})}}); }) ==
        "inner: [3, 6]\n");
}

TEST_CASE("A print comes out before the error that its value causes") {
  IN_EVERY_MODE();
  const Variable n = lscalar("n");
  const Function f = function({n}, floor_div(1, print(n, "n")));
  CHECK(printed_by([&] { CHECK_ERROR(f(0), ValueError, "division by zero"); }) == "n: 0\n");
}

TEST_CASE("Assertions that differ only in their messages stay apart") {
  IN_EVERY_MODE();
  const Variable x = dvector("x");
  const Function f = function({x}, {shape(assert_that(x, x > 0, "unused"), 0), assert_that(x, x > 0, "the one\nused")});
  CHECK_ERROR(f(doubles({-1})), ValueError, "the one\nused");
  CHECK(pp(print(x, "a\n\"b\"")) == R"(print(x, "a\n\"b\""))");
}

}  // namespace
}  // namespace kroton::testing
