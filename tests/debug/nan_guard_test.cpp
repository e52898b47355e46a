// nan_guard: which op it blames, and which it leaves alone.

#include "support/helpers.h"

namespace kroton::testing {
namespace {

const FunctionOptions guarded{.nan_guard = true};

/// "model.cpp:42: ", where the variable was built.

TEST_CASE("nan_guard names the op that makes a NaN, and not those that pass it on") {
  IN_EVERY_MODE();
  const DType dtype = GENERATE(DType::Float32, DType::Float64);
  const Variable x = vector("x", dtype);
  const Variable root = sqrt(x);
  const Variable total = sum(acosh(root + 1) * 2);
  const Function f = function({x}, {x, total}, guarded);
  CHECK_ERROR(f(doubles({4, -1}).astype(dtype)), NonFiniteError, place_of(root) + "sqrt: ", "makes nan", "output 1");
  CHECK(f(doubles({0, 0}).astype(dtype))[1].item<double>() == 0);
  CHECK(std::isnan(function({x}, total)(doubles({-1}).astype(dtype))[0].item<double>()));
}

TEST_CASE("nan_guard sees every element of a long result") {
  const DType dtype = GENERATE(DType::Float32, DType::Float64);
  const Variable x = vector("x", dtype);
  const Function f = function({x}, 1 / x, guarded);
  for (const int at : {0, 63, 64, 127, 149}) {
    std::vector<double> values(150, -1e-38);
    CHECK_NOTHROW(f(doubles(values).astype(dtype)));
    values[at] = -0.0;
    CHECK_ERROR(f(doubles(values).astype(dtype)), NonFiniteError, "makes -inf",
                "element " + std::to_string(at) + " of");
  }
}

TEST_CASE("Of two sources that reach a result, nan_guard names the first") {
  IN_EVERY_MODE();
  const Variable x = dvector("x");
  const Variable first = log(x);
  const Variable second = sqrt(x);
  CHECK_ERROR(function({x}, first + second, guarded)(doubles({-1})), NonFiniteError, place_of(first));

  const Variable overflow = exp(x);
  const Variable difference = overflow - overflow;
  CHECK_ERROR(function({x}, difference, guarded)(doubles({1000})), NonFiniteError, place_of(overflow), "makes inf",
              "which is nan");
}

TEST_CASE("What is masked, dropped or finite again is no alarm, and is not blamed for another's") {
  IN_EVERY_MODE();
  const Variable x = dvector("x"), y = dvector("y");
  const Variable masked = where(x > 0, log(x), 0);
  const Variable finite_again = 1 / (1 / x);
  const Variable dropped = sqrt(x)[-1];
  const Variable culprit = asin(y + 0 * (masked + finite_again + dropped));
  const Function f = function({x, y}, culprit, guarded);
  CHECK_NOTHROW(f(doubles({-1, 0, 1}), doubles({0, 0, 0})));
  CHECK_ERROR(f(doubles({-1, 0, 1}), doubles({0, 2, 0})), NonFiniteError, place_of(culprit) + "asin");

  // An infinity becomes 0, and the division by that makes a new one.
  const Variable zero = tanh(exp(x)) - 1;
  const Variable quotient = 1 / zero;
  CHECK_ERROR(function({x}, quotient, guarded)(doubles({1000})), NonFiniteError, place_of(quotient));

  // The square root passes on a NaN that is dropped, and makes the one that is kept.
  const Variable logarithm = log(x);
  const Variable root = sqrt(logarithm);
  CHECK_ERROR(function({x}, root[1], guarded)(doubles({-1, 0.5})), NonFiniteError, place_of(root) + "sqrt");
  CHECK_ERROR(function({x}, root[0], guarded)(doubles({-1, 0.5})), NonFiniteError, place_of(logarithm) + "log");
}

TEST_CASE("In a gradient, nan_guard names the forward op") {
  IN_EVERY_MODE();
  const Variable x = dvector("x");
  const Variable root = sqrt(x);
  const Variable cost = sum(tanh(root));
  CHECK_ERROR(function({x}, {cost, grad(cost, x)}, guarded)(doubles({1, 0})), NonFiniteError,
              place_of(root) + "gradient of sqrt: ", "makes inf", "element 1 of output 1");
}

TEST_CASE("nan_guard names an argument or a shared variable that is not finite, if it matters") {
  IN_EVERY_MODE();
  const Variable x = dvector("x");
  const Shared w = shared(doubles({1, infinity}), "w");
  const Function f = function({x}, where(x == x, x, 0)[0] + x[1] + w[0], guarded);
  CHECK_NOTHROW(f(doubles({not_a_number, 1})));
  CHECK_ERROR(f(doubles({1, not_a_number})), NonFiniteError, "the argument x (float64[2]) holds nan");
  w.set_value(doubles({-infinity, 1}));
  CHECK_ERROR(f(doubles({not_a_number, 1})), NonFiniteError, "the shared variable w (float64[2]) holds -inf");
  CHECK_ERROR(function({x}, x, guarded)(doubles({infinity})), NonFiniteError, "the argument x");
  CHECK_ERROR(function({}, constant(infinity), guarded)(), NonFiniteError, "output 0 is inf", "constant");
}

TEST_CASE("A call that nan_guard stops changes no shared variable") {
  IN_EVERY_MODE();
  const Variable x = dscalar("x");
  const Shared count = shared(doubles({0, 0}), "count"), w = shared(doubles({2, 4}), "w");
  const Variable next = w / x;
  const Function f = function({x}, {}, {.updates = {{count, count + 1}, {w, next}}, .nan_guard = true});
  f(2.0);
  CHECK_ERROR(f(0.0), NonFiniteError, place_of(next), "the update of w");
  check_close(count.get_value(), doubles({1, 1}));
  check_close(w.get_value(), doubles({1, 2}));
  f(2.0);
  check_close(w.get_value(), doubles({0.5, 1}));
}

TEST_CASE("In a loop, nan_guard names the first step whose NaN gets out") {
  IN_EVERY_MODE();
  const Variable xs = dvector("xs"), keeps = dvector("keeps");
  Variable root;
  const ScanResults loop = scan({.sequences = {xs, keeps}, .states = {constant(0.0)}}, [&](const ScanStep& step) {
    root = sqrt(step.slices[0]);
    return StepResults{.next = step.states[0] + where(step.slices[1] > 0, root, 0), .collect = root};
  });
  const Tensor values = doubles({-1, -1, 4, -1, 0, -1, -1, 1});
  const Tensor kept = doubles({0, 0, 1, 0, 1, 1, 1, 1});
  const Function last = function({xs, keeps}, loop.last[0], guarded);
  CHECK_ERROR(last(values, kept), NonFiniteError, place_of(root) + "sqrt: at step 5: ");
  CHECK(last(values, doubles({0, 0, 1, 0, 1, 0, 0, 1}))[0].item<double>() == 3);
  CHECK_ERROR(function({xs, keeps}, loop.collected[0][3], guarded)(values, kept), NonFiniteError, "at step 3: ");
  CHECK_ERROR(function({xs, keeps}, grad(loop.last[0], xs), guarded)(doubles({1, 0, 1}), doubles({1, 1, 1})),
              NonFiniteError, place_of(root) + "gradient of sqrt: at step 1: ");
}

TEST_CASE("nan_guard follows a NaN out of a branch, and through a factorisation") {
  IN_EVERY_MODE();
  const Variable a = dmatrix("a"), takes = scalar("takes", DType::Bool);
  const Variable logarithm = log(a);
  const Function f = function({a, takes}, inv(ifelse(takes, logarithm, a)), guarded);
  const Tensor value = doubles({-1, 2, 3, 4}).reshape({2, 2});
  CHECK_NOTHROW(f(value, false));
  CHECK_ERROR(f(value, true), NonFiniteError, place_of(logarithm) + "log");
}

TEST_CASE("The flag guards every function that does not say otherwise, and the search prints nothing") {
  IN_EVERY_MODE();
  const ScopedConfig flag("nan_guard=true");
  const Variable x = dscalar("x");
  CHECK(printed_by([&] { CHECK_ERROR(function({x}, print(log(x), "y"))(0.0), NonFiniteError, "log: "); }) ==
        "y: -inf\n");
  CHECK_NOTHROW(function({x}, log(x), {.nan_guard = false})(0.0));
}

}  // namespace
}  // namespace kroton::testing
