// What scan computes, and what it says of mistakes.

#include <set>

#include "support/listings.h"

namespace kroton::testing {
namespace {

StepResults running_sum(const ScanStep& at) { return {.next = at.states[0] + at.slices[0]}; }

TEST_CASE("A scan gives its states, what it collects, its last states and its number of steps") {
  IN_EVERY_MODE();
  const Variable x = dvector("x"), scale = dscalar("scale");
  const auto body = [&](const ScanStep& at) {
    return StepResults{.next = at.states[0] + scale * at.slices[0], .collect = {at.states[0], at.number, 7}};
  };
  const ScanResults all = scan({.sequences = {x}, .states = {0.0}}, body);
  const ScanResults two = scan({.sequences = {x}, .states = {0.0}, .steps = 2, .go_backwards = true}, body);
  const ScanResults no_step = scan({.sequences = {x}, .states = {scale}, .steps = 0}, body);
  check_values({{x, doubles({1, 2, 3})}, {scale, 10.0}}, {{all.states[0], doubles({10, 30, 60})},
                                                          {all.collected[0], doubles({0, 10, 30})},
                                                          {all.collected[1], integers({0, 1, 2})},
                                                          {all.collected[2], integers({7, 7, 7})},
                                                          {all.last[0], 60.0},
                                                          {all.steps, std::int64_t{3}},
                                                          {two.states[0], doubles({30, 50})},
                                                          {no_step.states[0], doubles({})},
                                                          {no_step.last[0], 10.0}});
}

TEST_CASE("map, foldl and foldr") {
  IN_EVERY_MODE();
  const Variable m = dmatrix("m");
  const Folder digits = [](const Variable& so_far, const Variable& row) { return 10 * so_far + row; };
  check_values({{m, counting({3, 2})}}, {{map([](const Variable& row) { return prod(row); }, m), doubles({0, 6, 20})},
                                         {foldl(digits, m, zeros_like(m[0])), doubles({24, 135})},
                                         {foldr(digits, m, zeros_like(m[0])), doubles({420, 531})}});
}

TEST_CASE("Taps give earlier states and shifted rows") {
  IN_EVERY_MODE();
  const Variable x = dvector("x");
  const ScanResults fibonacci = scan({.states = {{x[slice(0, 2)], {-2, -1}}}, .steps = 5}, [](const ScanStep& at) {
    return StepResults{.next = at.states[0] + at.states[1]};
  });
  const ScanResults thirds = scan({.states = {{x[slice(0, 3)], {-3}}}, .steps = 4},
                                  [](const ScanStep& at) { return StepResults{.next = 2 * at.states[0]}; });
  const auto difference = [](const ScanStep& at) { return StepResults{.collect = at.slices[1] - at.slices[0]}; };
  const Variable centred = scan({.sequences = {{x, {-1, 1}}}}, difference).collected[0];
  const Variable backwards = scan({.sequences = {{x, {-1, 0}}}, .go_backwards = true}, difference).collected[0];
  check_values({{x, doubles({1, 2, 4, 8})}}, {{fibonacci.states[0], doubles({3, 5, 8, 13, 21})},
                                              {grad(fibonacci.last[0], x), doubles({5, 8, 0, 0})},
                                              {thirds.states[0], doubles({2, 4, 8, 4})},
                                              {centred, doubles({3, 6})},
                                              {backwards, doubles({4, 2, 1})}});
}

TEST_CASE("A loop may end by until alone, and a state's extent may be one that values decide") {
  IN_EVERY_MODE();
  const Variable x = dvector("x");
  const ScanResults halved = scan({.states = {x[x > 0]}}, [](const ScanStep& at) {
    return StepResults{.next = at.states[0] / 2, .until = max(at.states[0]) < 3};
  });
  check_values({{x, doubles({8, -1, 4})}}, {{halved.states[0], array({{4.0, 2.0}, {2.0, 1.0}, {1.0, 0.5}})},
                                            {halved.steps, std::int64_t{3}},
                                            {grad(sum(halved.last[0]), x), doubles({0.125, 0, 0.125})}});
}

TEST_CASE("A loop that can stop has room from its first step for the rows that are not kept") {
  IN_EVERY_MODE();
  const Variable x = dvector("x"), stop = lscalar("stop");
  const ScanResults run = scan({.states = {x}}, [&](const ScanStep& at) {
    return StepResults{.next = at.states[0] + 1, .until = at.number >= stop};
  });
  const Function f = function({x, stop}, {sum(run.states[0][slice(1, 40)]), sum(run.states[0][slice(-3, none)])});
  const Outputs got = f(Tensor::zeros({100'000}), 1);
  CHECK(got[0] == Tensor(200'000.0));
  CHECK(got[1] == Tensor(300'000.0));
}

TEST_CASE("Shapes within a body may change from step to step, but not those of what it collects") {
  IN_EVERY_MODE();
  const Variable x = dvector("x"), steps = lscalar("steps");
  const ScanResults windows = scan({.states = {1.0}, .steps = steps}, [&](const ScanStep& at) {
    return StepResults{.next = sum(at.states[0] * x[slice(0, at.number + 1)]),
                       .collect = x[slice(at.number, at.number + 2)]};
  });
  const Function f = function({x, steps}, {windows.collected[0], windows.last[0], grad(windows.last[0], x)});
  const Outputs three = f(doubles({1, 2, 3, 4}), 3);
  CHECK(three[0] == array({{1.0, 2.0}, {2.0, 3.0}, {3.0, 4.0}}));
  CHECK(three[1] == Tensor(18.0));
  CHECK(three[2] == doubles({27, 9, 3, 0}));
  CHECK(f(doubles({1, 2, 3, 4}), 0)[0].shape() == Shape{0, 0});
  CHECK_ERROR(f(doubles({1, 2, 3, 4}), 4), ShapeError, "at step 3", "has the extent 1, and had 2");
}

TEST_CASE("Nothing in a body fails without a step, not even what every step shares") {
  IN_EVERY_MODE();
  const Variable x = dmatrix("x"), w = dvector("w"), i = lscalar("i");
  const Variable y = map([&](const Variable& row) { return dot(row, w) * log(w[i]); }, x);
  const Function f = function({x, w, i}, {y, grad(sum(y), w)});
  for (const std::int64_t columns : {2, 3, 2, 4}) {
    const Outputs empty = f(Tensor::zeros({0, columns}), doubles({0, 1}), columns == 2 ? 0 : 9);
    CHECK(empty[0] == doubles({}));
    CHECK(empty[1] == doubles({0, 0}));
  }
  CHECK_ERROR(f(Tensor::zeros({1, 5}), doubles({1, 1}), 0), ShapeError, "dot: ", "5 and 2");
  CHECK_ERROR(f(Tensor::zeros({1, 2}), doubles({1, 1}), 2), IndexError, "index 2");
}

TEST_CASE("An error names the step, of each loop around it") {
  IN_EVERY_MODE();
  const Variable ids = lmatrix("ids"), table = dvector("table"), a = dtensor3("a");
  const auto look_up = [&](const Variable& id) { return table[id]; };
  const Function f = function({ids, table}, map([&](const Variable& row) { return map(look_up, row); }, ids));
  CHECK_ERROR(f(array<std::int64_t>({{0, 1, 1}, {1, 0, 2}}), doubles({1, 2})), IndexError,
              "scan_test.cpp:", "at step 2 of step 1: index 2");
  const Function g = function({a}, map([](const Variable& one) { return cholesky(one); }, a));
  CHECK_ERROR(g(doubles({1, 4, -1}).reshape({3, 1, 1})), ValueError, "cholesky: at step 2");
}

TEST_CASE("A mistake in a scan is named in the user's terms") {
  IN_EVERY_MODE();
  const Variable x = fvector("x"), m = dmatrix("m"), h = dvector("h"), n = lscalar("n");
  const auto giving = [](const StepResults& results) { return [=](const ScanStep&) { return results; }; };
  CHECK_ERROR_HERE(scan({.sequences = {x}, .states = {0}}, running_sum), TypeError, "the next value of",
                   "another dtype", "the literal 0");
  CHECK_ERROR_HERE(scan({.sequences = {m}, .states = {0.0}}, running_sum), TypeError, "another rank");
  CHECK_ERROR_HERE(scan({.states = {h}, .steps = 1}, giving({})), TypeError, "0 next values for 1 states");
  CHECK_ERROR_HERE(scan({.states = {h}}, giving({.next = h})), ValueError, "nothing ends the loop");
  CHECK_ERROR_HERE(scan({.steps = 2}, giving({.until = h > 0})), TypeError, "`until`", "not a scalar");
  CHECK_ERROR_HERE(scan({.sequences = {n}}, giving({})), TypeError, "has no axis");
  CHECK_ERROR_HERE(scan({.steps = 1.5}, giving({})), TypeError, "not an integer scalar");
  CHECK_ERROR_HERE(scan({.states = {{h, {0}}}, .steps = 1}, giving({})), ValueError, "taps must be from");
  CHECK_ERROR_HERE(scan({.states = {{h, {-1025}}}, .steps = 1}, giving({})), ValueError, "-1024");
  CHECK_ERROR_HERE(scan({.steps = 1, .checkpoint_every = 0}, giving({})), ValueError, "at least 1");

  const Function grows = function({m, h}, scan({.sequences = {m}, .states = {h}}, running_sum).last[0]);
  CHECK_ERROR(grows(counting({2, 3}), doubles({1})), ShapeError, "a state's next value has the extent 3, and not 1");
  const Function counted = function({n}, scan({.steps = n}, giving({.collect = {1.0}})).collected[0]);
  CHECK_ERROR(counted(-2), ShapeError, "`steps` is -2");

  CHECK_ERROR(scan({.sequences = {x}}, running_sum), IndexError, "0 states", "index 0");
  CHECK_ERROR(scan({.steps = 1}, giving({})).collected[0], IndexError, "0 collected values");
  const Variable few = scan({.sequences = {h}, .states = {0.0}, .steps = n}, running_sum).last[0];
  CHECK_ERROR(function({h, n}, few)(doubles({1, 2, 3}), -1), ShapeError, "at least 0 steps, but `steps` is -1");

  Variable leaked;
  map([&](const Variable& row) { return leaked = row; }, m);
  CHECK_ERROR(function({m}, leaked), GraphError, "used outside it");
}

TEST_CASE("Draws are fresh at each step, and the gradient sees the same ones") {
  IN_EVERY_MODE();
  RandomStreams random(3);
  const Variable x = dvector("x"), outside = random.uniform({}, DType::Float64);
  const ScanResults run = scan({.sequences = {x}, .states = {0.0}, .checkpoint_every = 2}, [&](const ScanStep& at) {
    const Variable draw = random.uniform({}, DType::Float64);
    return StepResults{.next = at.states[0] + draw * at.slices[0], .collect = {draw, outside}};
  });
  const Function f = function({x}, {run.collected[0], grad(run.last[0], x), run.collected[1]});
  const Outputs first = f(Tensor::ones({5})), second = f(Tensor::ones({5}));
  std::set<double> draws;
  for (const Outputs* call : {&first, &second}) {
    CHECK((*call)[0] == (*call)[1]);
    CHECK((*call)[2] == Tensor::full({5}, (*call)[2].to_vector<double>()[0]));
    for (const double draw : (*call)[0].to_vector<double>()) draws.insert(draw);
  }
  CHECK(draws.size() == 10);
}

TEST_CASE("Givens reach into a body, and a formula is stabilised across its edge") {
  IN_EVERY_MODE();
  const Variable x = dvector("x"), w = dscalar("w"), twice = 2 * w;
  const Variable y = map([&](const Variable& p) { return log(p) * twice; }, sigmoid(x));
  const Outputs got = function({x, w}, {y, grad(sum(y), x)}, {.givens = {{twice, w}}})(doubles({-900}), 3.0);
  CHECK(got[0] == doubles({-2700}));
  CHECK(got[1] == doubles({3}));
}

TEST_CASE("A new length takes no third compilation") {
  const Variable x = dmatrix("x"), w = dmatrix("w");
  const auto body = [&](const ScanStep& at) { return StepResults{.next = tanh(dot(at.states[0] + at.slices[0], w))}; };
  const Variable cost = sum(scan({.sequences = {x}, .states = {w[0]}}, body).states[0]);
  const Function f = function({x, w}, {cost, grad(cost, w)}, {.mode = Mode::Debug});
  for (const std::int64_t length : {4, 7, 0, 1, 300}) f(counting({length, 2}), counting({2, 2}));
  CHECK(f.stats().compilations == 2);
}

TEST_CASE("A product in a loop reads the operand of its own step, and packs ahead only one that stays") {
  const Variable x = dtensor3("x"), w = dmatrix("w");
  const auto inner = [&](const Variable& state, const Variable& row) {
    const Variable doubled = state + row;
    const auto body = [&](const Variable& h, const Variable& one) {
      return tanh(dot(h, w) + dot(h, doubled) + dot(h, transpose(state)) + dot(one, h) + dot(h, one)) / 24;
    };
    return foldl(body, x, row);
  };
  const Variable cost = sum(square(foldl(inner, x, w)));
  const Function native = function({x, w}, {cost, grad(cost, w)});
  const Function reference = function({x, w}, {cost, grad(cost, w)}, {.mode = Mode::FastCompile});
  for (const std::int64_t side : {20, 27}) {
    const Tensor rows = (sin(x) / 9).eval({{x, counting({3, side, side})}}),
                 weights = cos(w).eval({{w, counting({side, side})}});
    const Outputs got = native(rows, weights), wanted = reference(rows, weights);
    for (const int i : {0, 1}) {
      const std::vector<double> a = got[i].to_vector<double>(), b = wanted[i].to_vector<double>();
      CHECK(std::ranges::equal(a, b, [](double p, double q) { return std::abs(p - q) < 1e-13; }));
    }
  }
}

TEST_CASE("The code is the same size for ten steps as for a million") {
  const Variable x = dvector("x");
  const auto code_for = [&](int steps) {
    const auto body = [](const ScanStep& at) { return StepResults{.next = sin(at.states[0])}; };
    const Variable slope = grad(sum(scan({.states = {x}, .steps = steps}, body).last[0]), x);
    return std::ranges::count(listing_after("memory plan", {x}, slope, {{64}}), '\n');
  };
  CHECK(code_for(1'000'000) < code_for(10) * 3 / 2);
}

TEST_CASE("A loop of which only a shape is used still gives its step to the blocks in its body") {
  IN_EVERY_MODE();
  const Variable x = dvector("x");
  const auto body = [&](const ScanStep& at) {
    const Variable part = ifelse(x[0] > 0, x[slice(at.number, at.number + 2)], x);
    return StepResults{.collect = part};
  };
  check_values({{x, doubles({1, 2, 3, 4})}}, {{shape(scan({.steps = 3}, body).collected[0], 1), std::int64_t{2}}});
}

TEST_CASE("A stack that would be too large is an error") {
  const Variable x = dvector("x"), steps = lscalar("steps");
  const Variable rows = scan({.steps = steps}, [&](const ScanStep&) { return StepResults{.collect = x}; }).collected[0];
  CHECK_THROWS_AS(function({x, steps}, rows)(Tensor::ones({1 << 17}), std::int64_t{1} << 44), Error);
}

TEST_CASE("Only the rows that are read are kept, and they are the right ones") {
  IN_EVERY_MODE();
  const Variable limit = lscalar("limit"), stop = dscalar("stop");
  const auto body = [&](const ScanStep& at) {
    const Variable& n = at.states[0];
    return StepResults{.next = n + 1, .collect = {n, 2 * n, 3 * n}, .until = n + 1 >= stop};
  };
  const ScanResults run = scan({.states = {0.0}, .steps = limit}, body);
  const Function f = function({limit, stop}, {run.collected[0][slice(-3, none)], run.collected[0][1],
                                              run.collected[1][-2], run.collected[2][slice(1, 3)], run.states[0][-1]});
  for (const auto& [most, until] : {std::pair{50, 9.0}, {9, 50.0}, {3, 50.0}, {50, 3.0}}) {
    const double steps = std::min<double>(most, until);
    const Outputs got = f(most, until);
    CHECK(got[0] == doubles({steps - 3, steps - 2, steps - 1}));
    CHECK(got[1] == Tensor(1.0));
    CHECK(got[2] == Tensor(2 * (steps - 2)));
    CHECK(got[3] == doubles({3, 6}));
    CHECK(got[4] == Tensor(steps));
  }
  CHECK_ERROR(f(50, 1.0), IndexError, "which has extent 1");
}

TEST_CASE("a product in a loop reads what an inner loop or a branch has just left in place") {
  const ScopedConfig checked("mode=Debug");
  const Variable a = fmatrix("a"), first = fmatrix("first");
  const bool is_branch = GENERATE(false, true), is_on_the_left = GENERATE(false, true);
  const auto squash = [](const ScanStep& at) { return StepResults{.next = tanh(at.states[0])}; };
  const auto body = [&](const ScanStep& at) {
    const Variable& h = at.states[0];
    const Variable inner =
        is_branch ? ifelse(at.number == 1, h, tanh(h)) : scan({.states = {h}, .steps = 2}, squash).last[0];
    return StepResults{.next = is_on_the_left ? dot(transpose(inner), a) : dot(a, inner)};
  };
  const Function f = function({a, first}, scan({.states = {first}, .steps = 3}, body).last[0]);
  for (const std::int64_t side : {16, 100}) {
    const Tensor values = cast(sin(counting({side, side})) / 4, DType::Float32).eval();
    CHECK_NOTHROW(f(values, values));
  }
}

}  // namespace
}  // namespace kroton::testing
