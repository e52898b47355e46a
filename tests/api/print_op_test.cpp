// The print and assert ops.

#include <map>
#include <sstream>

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

TEST_CASE("A print in a loop fires once at each step, whatever derivatives go through it") {
  IN_EVERY_MODE();
  const Variable x = dvector("x"), a = dscalar("a");
  const std::optional<std::int64_t> checkpoints =
      GENERATE(std::optional<std::int64_t>(), std::optional<std::int64_t>(2));
  const auto inner = [&](const ScanStep& at) { return StepResults{.next = at.states[0] * print(a, "inner")}; };
  const ScanResults run =
      scan({.sequences = {x}, .states = {1.0}, .checkpoint_every = checkpoints}, [&](const ScanStep& at) {
        const Variable factor =
            print(at.slices[0] * a, "row") + ifelse(at.number == 1, square(print(at.states[0], "side")), a);
        return StepResults{
            .next = sin(scan({.states = {print(at.states[0], "state") * factor}, .steps = 2}, inner).last[0])};
      });
  const Variable y = run.last[0], slope = grad(y, a);
  const auto printed_for = [&](const Variables& outputs) {
    std::istringstream text(printed_by([&] { function({x, a}, outputs)(doubles({1, 2, 3}), 0.5); }));
    std::map<std::string, int> counts;
    for (std::string line; std::getline(text, line);) ++counts[line.substr(0, line.find(':'))];
    return counts;
  };
  const std::map<std::string, int> once{{"row", 3}, {"side", 1}, {"state", 3}, {"inner", 6}};
  CHECK(printed_for({y}) == once);
  CHECK(printed_for({slope}) == once);
  CHECK(printed_for({y, slope}) == once);
  CHECK(printed_for({Rop(y, a, 1.0)}) == once);
  CHECK(printed_for({y, jacobian(run.states[0], x)}) == once);
  CHECK(printed_for({y, slope, grad(slope, a), Rop(slope, a, 1.0)}) == once);
}

TEST_CASE("A print in a gradient's rule fires at each step of the way back") {
  IN_EVERY_MODE();
  const Variable a = dscalar("a");
  const auto shown = [](const Variables&, const Variable&, const Variable& g) { return Variables(print(g, "g")); };
  const Variable y = scan({.states = {a}, .steps = 2}, [&](const ScanStep& at) {
                       return StepResults{.next = 3 * custom_grad(at.states[0], {at.states[0]}, shown)};
                     }).last[0];
  const Variable outer = custom_grad(a, {a}, shown);
  const Variable slopes = map([&](const Variable& row) { return row * grad(outer, a); }, doubles({1, 2}));
  CHECK(printed_by([&] { check_values({{a, 1.0}}, {{slopes, doubles({1, 2})}}); }) == "g: 1\ng: 1\n");
  CHECK(printed_by([&] { check_values({{a, 1.0}}, {{grad(y, a), 9.0}}); }) == "g: 3\ng: 9\n");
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
