#include "support/helpers.h"

namespace kroton::testing {
namespace {

TEST_CASE("Only the branch taken runs, with several results and in the gradient") {
  IN_EVERY_MODE();
  const Variable x = dvector("x"), i = lscalar("i");
  const Variable picked = print(x[i], "taken");
  const auto results = ifelse(i < shape(x, 0), {square(picked), x * picked}, {print(sum(x), "other"), 0 * x});
  const Function f = function({x, i}, {results[0], results[1], grad(results[0], x)});
  Outputs got;
  CHECK(printed_by([&] { got = f(doubles({2, 3}), 1); }) == "taken: 3\n");
  CHECK(got[1] == doubles({6, 9}));
  CHECK(got[2] == doubles({0, 6}));
  CHECK(printed_by([&] { got = f(doubles({2, 3}), 7); }) == "other: 5\n");
  CHECK(got[2] == doubles({1, 1}));
}

TEST_CASE("Shapes that do not fit matter only in the branch taken") {
  IN_EVERY_MODE();
  const Variable a = dvector("a"), b = dvector("b"), adds = scalar("adds", DType::Bool);
  const Variable y = ifelse(adds, a + b, concatenate({a, b}));
  const Function f = function({a, b, adds}, {y, grad(sum(square(y)), a)});
  for (const std::int64_t length : {3, 2, 4, 5}) {
    CHECK(f(doubles({1, 2}), Tensor::zeros({length}), false)[0].shape() == Shape{2 + length});
    CHECK(f(doubles({1, 2}), Tensor::zeros({length}), false)[1] == doubles({2, 4}));
    if (length == 2) continue;
    CHECK_ERROR(f(doubles({1, 2}), Tensor::zeros({length}), true), ShapeError,
                "add: ", "2 and " + std::to_string(length));
  }
  CHECK(f(doubles({1, 2}), doubles({3, 3}), true)[1] == doubles({8, 10}));
}

TEST_CASE("Behind a guard, what follows a failed shape check still serves later blocks on its condition") {
  IN_EVERY_MODE();
  const Variable x = dvector("x"), y = dvector("y"), c = dscalar("c"), n = lscalar("n");
  const Variable squares = y * y, flag = c > 0;
  const auto repeated = [&](const Variable& start) {
    const auto body = [&](const ScanStep& at) { return StepResults{.next = at.states[0] + squares}; };
    return scan({.states = {start}, .steps = n}, body).last[0];
  };
  Variables outputs;
  for (const Variable& unsafe : {x[0] * y, max(x) * y, x + y}) {
    const Variable branches = ifelse(flag, unsafe * squares, unsafe) + ifelse(flag, squares * y, y);
    outputs.push_back(ifelse(shape(x, 0) > 0, branches, y));
    outputs.push_back(ifelse(shape(x, 0) > 1, repeated(unsafe) + repeated(y), y));
  }
  const Function f = function({x, y, c, n}, outputs);
  for (const Tensor& output : f(doubles({}), doubles({1, 2}), 1.0, 2)) CHECK(output == doubles({1, 2}));
  const Outputs got = f(doubles({3, 4}), doubles({1, 2}), 1.0, 2);
  CHECK(got[0] == doubles({4, 32}));
  CHECK(got[5] == doubles({9, 24}));
  for (const Tensor& output : f(doubles({}), doubles({1, 2, 3}), -1.0, 0)) CHECK(output == doubles({1, 2, 3}));
}

TEST_CASE("A side whose shapes do not fit has no say in whether the result stretches") {
  IN_EVERY_MODE();
  const Variable rows = dmatrix("rows"), y = dvector("y");
  const Variable has_rows = shape(rows, 0) > 0;
  const Function f = function({rows, y}, {ifelse(has_rows, max(rows, {.axis = 0}), y) + doubles({10, 20}),
                                          ifelse(has_rows, rows[0], y) + doubles({10, 20})});
  for (const Tensor& output : f(Tensor::zeros({0, 1}), doubles({1}))) CHECK(output == doubles({11, 21}));
}

TEST_CASE("An extent stretches only if both branches have it") {
  IN_EVERY_MODE();
  const Variable a = dvector("a"), b = dvector("b"), c = bscalar("c");
  const Function f = function({a, b, c}, ifelse(c, a, b) + doubles({10, 20}));
  CHECK(f(doubles({1, 2}), doubles({3, 4, 5}), 1)[0] == doubles({11, 22}));
  CHECK(f(doubles({1}), doubles({3}), 0)[0] == doubles({13, 23}));
  CHECK_ERROR(f(doubles({1}), doubles({3, 4}), 1), ShapeError, "never stretches");
}

TEST_CASE("What two conditions each need runs only for those that hold") {
  IN_EVERY_MODE();
  const Variable x = dvector("x"), i = lscalar("i");
  const Variable root = sqrt(x[i]);
  const Variable y = ifelse(i == 0, root, 1.0) + ifelse(i == 1, 3 * root, 1.0);
  const Function f = function({x, i}, {y, grad(y, x), hessian(y, x)});
  CHECK(f(doubles({0, 4}), 1)[1] == doubles({0, 0.75}));
  CHECK(f(doubles({0, 4}), 5)[0] == Tensor(2.0));
  CHECK(f(doubles({0, 4}), 5)[2] == Tensor::zeros({2, 2}));
}

TEST_CASE("The side that is not taken adds exactly 0, also through what the condition computed") {
  IN_EVERY_MODE();
  const Variable x = dscalar("x"), root = sqrt(x), inner = exp(root);
  const Variable y = ifelse(root > 0, inner, 2 * x);
  const auto gradients = grad(y, {x, inner});
  check_values({{x, 0.0}}, {{gradients[0], 2.0}, {gradients[1], 0.0}});
  check_values({{x, 4.0}}, {{gradients[0], std::exp(2.0) / 4}, {gradients[1], 1.0}});
}

TEST_CASE("Each member of a batch takes its own branch") {
  IN_EVERY_MODE();
  const Variable x = dvector("x"), i = lscalar("i"), is = lvector("is");
  const Variable y = ifelse(i < shape(x, 0), x[i], -1.0);
  check_values(
      {{x, doubles({5, 6})}, {i, 1}, {is, integers({1, 9, 0})}},
      {{vectorize(y, {{i, is}}), doubles({6, -1, 5})}, {vectorize(y, {{x, stack({x, 2 * x})}}), doubles({6, 12})}});
}

TEST_CASE("Branches in layers do not multiply the graph") {
  const Variable x = dscalar("x"), gates = vector("gates", DType::Bool);
  Variable y = x;
  for (int layer = 0; layer < 24; ++layer) y = ifelse(gates[2 * layer], y, 0.0) + ifelse(gates[2 * layer + 1], y, 0.0);
  const Function f = function({x, gates}, y, {.mode = Mode::FastCompile});
  CHECK(f(1.0, Tensor::ones({48}, DType::Bool))[0] == Tensor(0x1p24));
}

TEST_CASE("What any number of conditions guard runs only if one holds, and then once") {
  IN_EVERY_MODE();
  constexpr int count = 70;
  const Variable table = dvector("table"), y = dvector("y"), i = lscalar("i"), chosen = lscalar("chosen");
  // An index, a shape check and a print, under flat conditions and under nested ones.
  const Variable risky = print(sum(table * y) * table[i], "risky");
  Variable total = sum(y);
  for (int k = 0; k < count; ++k)
    total +=
        k % 2 == 0 ? ifelse(chosen == k, risky * k, 0.0) : ifelse(chosen < k, 0.0, ifelse(chosen > k, 0.0, risky * k));
  const Function f = function({table, y, i, chosen}, {total, grad(total, table)});
  CHECK(printed_by([&] {
          const Outputs unchosen = f(doubles({1, 2, 3}), doubles({1, 1}), 9, -1);
          check_close(unchosen[0], 2.0);
          check_close(unchosen[1], doubles({0, 0, 0}));
        }).empty());
  for (const int k : {0, 33, 68}) {
    CHECK(printed_by([&] {
            const Outputs got = f(doubles({1, 2}), doubles({1, 1}), 1, k);
            check_close(got[0], 2.0 + 6 * k);
            check_close(got[1], doubles({2.0 * k, 5.0 * k}));
          }) == "risky: 6\n");
  }
  CHECK_ERROR(f(doubles({1, 2}), doubles({1, 1}), 2, 5), IndexError, "2");
  CHECK_ERROR(f(doubles({1, 2, 3}), doubles({1, 1}), 0, 5), ShapeError, "3 and 2");
}

TEST_CASE("What lies under layers of branches runs only if a way leads down to it") {
  IN_EVERY_MODE();
  constexpr int layers = 12;
  const Variable x = dvector("x"), i = lscalar("i"), gates = vector("gates", DType::Bool);
  Variable y = x * x[i];
  for (int layer = 0; layer < layers; ++layer)
    y = ifelse(gates[2 * layer], y, x) + ifelse(gates[2 * layer + 1], 2 * y, x);
  const Function f = function({x, i, gates}, {y, grad(sum(y), x)});
  std::vector<int> open(2 * layers, 1);
  const Outputs all_ways = f(doubles({2}), 0, bools(open));
  check_close(all_ways[0], doubles({4 * std::pow(3, layers)}));
  check_close(all_ways[1], doubles({4 * std::pow(3, layers)}));
  open[2] = open[3] = 0;
  const Outputs cut_off = f(doubles({2}), 7, bools(open));
  check_close(cut_off[0], doubles({4 * std::pow(3, layers - 2)}));
  check_close(cut_off[1], doubles({2 * std::pow(3, layers - 2)}));
}

TEST_CASE("A guard holds in the second derivative of a chain of loops") {
  IN_EVERY_MODE();
  const Variable x = dvector("x"), table = dvector("table"), i = lscalar("i"), n = lscalar("n");
  const Variable h =
      scan({.states = {x}, .steps = n}, [&](const ScanStep& at) {
        return StepResults{.next = sin(ifelse(i < shape(table, 0), at.states[0] * table[i], at.states[0]))};
      }).last[0];
  Variable y = x;
  for (int k = 0; k < 2; ++k)
    y = scan({.states = {y}, .steps = n + k}, [&](const ScanStep& at) {
          return StepResults{.next = sin(at.states[0] * h)};
        }).last[0];
  const Variables slopes = grad(sum(y), {x, table});
  check_values({{x, doubles({1})}, {table, doubles({1})}, {i, 5}, {n, 2}},
               {{Rop(slopes, {x, table}, {x, table})[1], doubles({0})},
                {grad(sum(slopes[0] * slopes[0]), table), doubles({0})}});
}

TEST_CASE("A mistake in an ifelse is named, and so is nesting past the limit") {
  const Variable x = dvector("x"), c = dscalar("c");
  CHECK_ERROR_HERE(ifelse(x > 0, x, x), TypeError, "not a scalar", "where");
  CHECK_ERROR_HERE(ifelse(c, x, c), TypeError, "differ in rank");
  CHECK_ERROR_HERE(ifelse(c, {x, x}, {x}), TypeError, "2 results, and the other 1");

  Variable table = -1.0;
  for (int i = 0; i < max_nesting; ++i) table = ifelse(c == i, c * i, table);
  CHECK(function({c}, table)(3.0)[0] == Tensor(9.0));
  CHECK_ERROR(function({c}, ifelse(c > 0, table, c)), GraphError, "at most 256 deep");
}

}  // namespace
}  // namespace kroton::testing
