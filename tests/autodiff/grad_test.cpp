// grad's options, its errors, and the promise that a branch not taken adds exactly 0.

#include "support/helpers.h"

namespace kroton::testing {
namespace {

TEST_CASE("A gradient has its variable's dtype and shape, and can be differentiated") {
  IN_EVERY_MODE();
  const Variable x = fvector("x"), s = dscalar("s");
  const std::vector<Variable> first = grad(sum(x * pow(s, 4)), {x, s, x});
  const Variable second = grad(first[1], s);
  check_values({{x, floats({1, 2})}, {s, 2.0}}, {
                                                    {first[0], floats({16, 16})},
                                                    {first[1], 96.0},
                                                    {first[2], floats({16, 16})},
                                                    {second, 144.0},
                                                    {grad(second, s), 144.0},
                                                    {grad(sum(first[0]), s), 64.0},
                                                    {grad(s, s), 1.0},
                                                });
}

TEST_CASE("An intermediate variable has a gradient, and passes it on") {
  IN_EVERY_MODE();
  const Variable x = dscalar("x"), h = x * x;
  const std::vector<Variable> slopes = grad(h * h + x, {h, x});
  check_values({{x, 3.0}}, {{slopes[0], 18.0}, {slopes[1], 109.0}});
}

TEST_CASE("consider_constant and stop_gradient stop the flow") {
  IN_EVERY_MODE();
  const Variable x = dscalar("x"), h = x * x;
  const Variable stopped = stop_gradient(h) * x;
  check_values({{x, 3.0}}, {
                               {grad(h * x, x), 27.0},
                               {grad(h * x, x, {.consider_constant = {h}}), 9.0},
                               {grad(h * x, h, {.consider_constant = {h}}), 3.0},
                               {stopped, 27.0},
                               {grad(stopped, x), 9.0},
                               {grad(grad(stopped * x, x), x), 18.0},
                               {grad(stop_gradient(h), x), 0.0},
                               {grad(x + stop_gradient(rint(x / 2) - x), x), 1.0},
                           });
}

TEST_CASE("known_grads stand in for what the cost would give") {
  IN_EVERY_MODE();
  const Variable x = dvector("x"), v = dvector("v"), h = x * x;
  const Variable cost = sum(exp(h)) + sum(x), total = sum(h);
  check_values(
      {{x, doubles({1, 2})}, {v, doubles({10, 100})}},
      {
          {grad(Variable(), x, {.known_grads = {{h, v}}}), doubles({20, 400})},
          {grad(cost, x, {.known_grads = {{h, v}}}), doubles({21, 401})},
          {grad(cost, h, {.known_grads = {{h, v}}}), doubles({10, 100})},
          {grad(Variable(), x, {.known_grads = {{total, 3}}}), doubles({6, 12})},
          {grad(Variable(), x, {.known_grads = {{h, grad(cost, h)}}}), doubles({2 * std::exp(1.0), 4 * std::exp(4.0)})},
      });
}

TEST_CASE("A known gradient must have its variable's type and shape") {
  IN_EVERY_MODE();
  const Variable x = dvector("x"), v = dvector("v"), h = (x * x).named("h");
  CHECK_ERROR_HERE(grad(sum(h), x, {.known_grads = {{h, dmatrix()}}}), TypeError, "h (float64[?])", "rank");
  CHECK_ERROR_HERE(grad(sum(h), x, {.known_grads = {{h, fvector()}}}), TypeError, "h (float64[?])", "dtype");
  const Function pull = function({x, v}, grad(Variable(), x, {.known_grads = {{h, v}}}));
  CHECK_ERROR(pull(counting({3}), counting({1})), ShapeError, "grad", "v (float64[1])");
}

TEST_CASE("disconnected_inputs raises, warns or ignores") {
  const Variable x = dscalar("x"), apart = fvector("apart");
  CHECK_ERROR_HERE(grad(x * x, {x, apart}), GradientError, "grad", "does not depend on apart (float32[?])");

  Variable warned, ignored;
  CHECK_THAT(warnings_of([&] { warned = grad(x * x, apart, {.disconnected_inputs = Policy::Warn}); }),
             ContainsSubstring("does not depend on apart"));
  CHECK(warnings_of([&] { ignored = grad(x * x, apart, {.disconnected_inputs = Policy::Ignore}); }).empty());
  check_values({{apart, floats({1, 2})}}, {{warned, floats({0, 0})}, {ignored, floats({0, 0})}});
}

TEST_CASE("A derivative that does not exist is a GradientError") {
  const Variable x = dvector("x"), n = lscalar("n");
  CHECK_ERROR_HERE(grad(x, x), GradientError, "x (float64[?])", "not a scalar");
  CHECK_ERROR_HERE(grad(sum(x * n), n), GradientError, "n (int64[])", "not a float");
  CHECK_ERROR_HERE(grad(Variable(), x), GradientError, "neither a cost nor a known gradient");
}

TEST_CASE("A variable reached only through steps gets zeros") {
  IN_EVERY_MODE();
  const Variable x = dvector("x");
  std::vector<Expected> rows;
  for (const Variable& steps : {floor(x), sign(x), x > 0, cast(x, DType::Int32), argsort(x), ones_like(x)}) {
    rows.emplace_back(grad(sum(steps * 1.5), x), doubles({0, 0}));
  }
  check_values({{x, doubles({0.5, -1.5})}}, rows);
}

TEST_CASE("The branch that where did not take adds exactly 0 to every derivative") {
  IN_EVERY_MODE();
  const Variable x = dvector("x");
  const auto slope = [&](const Variable& y) { return grad(sum(y), x); };
  const Variable root = where(x > 0, sqrt(x), 0);
  const Variable entropy = where(x <= 0, 3 * x, x * log(x));
  check_values({{x, doubles({-1, 0, 1})}},
               {
                   {slope(root), doubles({0, 0, 0.5})},
                   {slope(slope(root)), doubles({0, 0, -0.25})},
                   {slope(slope(slope(root))), doubles({0, 0, 0.375})},
                   {slope(entropy), doubles({3, 3, 1})},
                   {slope(slope(entropy)), doubles({0, 0, 1})},
                   {slope(where(x != 0, where(x > 0, log(x), 1 / x), x)), doubles({-1, 1, 1})},
                   {slope(where(x > 0, exp(sin(1 / sqrt(x)) * 0), 0)), doubles({0, 0, 0})},
               });
}

TEST_CASE("A cotangent that is 0 by chance keeps its second derivative") {
  IN_EVERY_MODE();
  const Variable x = dscalar("x");
  const Variable cost = square(where(x > -1, sin(x), 0));
  check_values({{x, 0.0}}, {{grad(cost, x), 0.0}, {grad(grad(cost, x), x), 2.0}});
}

TEST_CASE("Rows that where left out add exactly 0 through products and reductions") {
  IN_EVERY_MODE();
  const Variable data = dmatrix("data"), w = dmatrix("w");
  const Variable valid = all(isfinite(data), {.axis = 1, .keepdims = true});
  const auto slope = [&](const Variable& y) { return grad(sum(where(valid, y, 0)), w); };
  check_values({{data, array({{1., 2.}, {not_a_number, infinity}, {3., 4.}})}, {w, array({{1., 0.}, {0., 1.}})}},
               {
                   {slope(dot(data, w)), array({{4., 4.}, {6., 6.}})},
                   {slope(square(dot(data, w))), array({{20., 28.}, {28., 40.}})},
                   {slope(prod(data * w(0, 0), {.axis = 1, .keepdims = true})), array({{28., 0.}, {0., 0.}})},
               });
}

TEST_CASE("The branch that where took keeps its NaN, and relu masks nothing") {
  IN_EVERY_MODE();
  const Variable x = dscalar("x");
  check_values({{x, -1.0}},
               {{grad(where(x < 0, sqrt(x), 0), x), not_a_number}, {grad(relu(sqrt(x + 1) - 1), x), not_a_number}});
}

TEST_CASE("A product that where did not take adds exactly 0 to a second derivative") {
  IN_EVERY_MODE();
  const Variable x = dvector("x"), cost = where(all(x > 0), prod(sqrt(x)), sum(x * x));
  check_values({{x, doubles({2, 3, -1, 3, 4})}}, {{grad(sum(grad(cost, x)), x), doubles({2, 2, 2, 2, 2})}});
}

TEST_CASE("A variable that one gradient skipped has no second gradient, unless the first named it") {
  const Variable x = dscalar("x"), p = sigmoid(x).named("p");
  CHECK_ERROR_HERE(grad(grad(log(p), x), p), GradientError, "skips p");
  check_values({{x, 0.0}}, {{grad(grad(log(p), {x, p})[1], p), -4.0}});
}

TEST_CASE("A stable form does not take two rules for a gradient for one") {
  IN_EVERY_MODE();
  const Variable x = dvector("x"), open = grad_clip(x, -9, 9), shut = grad_clip(x, 0, 0);
  check_values({{x, doubles({0, 0})}}, {{grad(sum(exp(open) / (1 + exp(shut))), x), doubles({0.5, 0.5})},
                                        {grad((exp(open) / sum(exp(shut)))[0], x), doubles({0.5, 0})}});
}

TEST_CASE("A rule of one's own adds exactly 0 if where takes nothing of it") {
  IN_EVERY_MODE();
  const Variable x = dscalar("x");
  const Variable root = custom_grad(sqrt(x), Variables(x), [](const Variables&, const Variable& y, const Variable& g) {
    return Variables(g * 0.5 / y);
  });
  for (const double at : {-1.0, 0.0, 4.0})
    check_values({{x, at}}, {{grad(where(x > 0, root, 0), x), at > 0 ? 0.25 : 0.0}});
}

TEST_CASE("Rop keeps the infinite slope of a rule that where takes") {
  IN_EVERY_MODE();
  const Variable x = dvector("x");
  const Variable root = custom_grad(sqrt(x), Variables(x), [](const Variables&, const Variable& y, const Variable& g) {
    return Variables(g * 0.5 / y);
  });
  const auto tangent = [&](const Variable& is_taken) { return Rop(where(is_taken, root, 0), x, ones_like(x)); };
  check_values({{x, doubles({0, 4, -1})}}, {{tangent(x < 9), doubles({infinity, 0.25, not_a_number})},
                                            {tangent(x > 0), doubles({0, 0.25, 0})},
                                            {tangent(x > 9), doubles({0, 0, 0})}});
  const Variable taken = where(x < 9, root, 0);
  check_values({{x, doubles({0, 4})}}, {{Rop(taken[1] - taken[0], x, ones_like(x)), -infinity},
                                        {Rop(taken - mean(taken), x, ones_like(x))[1], -infinity}});
}

TEST_CASE("An element that a stable form computes in vain adds nothing to the gradient of Rop") {
  IN_EVERY_MODE();
  const Variable x = dvector("x"), tangent = Rop(square(log((1 - x)[0])), x, ones_like(x));
  check_values({{x, doubles({0, 1})}}, {{grad(tangent, x), doubles({2, 0})}});
}

TEST_CASE("Rop passes through grad_clip, however steep what follows it is") {
  IN_EVERY_MODE();
  const Variable x = dscalar("x");
  check_values({{x, 100.0}}, {{Rop(exp(grad_clip(x, -1, 1)), x, ones_like(x)), std::exp(100.0)}});
}

TEST_CASE("Events that are all impossible leave the slopes of the others finite") {
  IN_EVERY_MODE();
  const Variable x = dmatrix("x"), rows = logsumexp(x, {.axis = 1});
  check_values({{x, doubles({-infinity, -infinity, 0, 0}).reshape({2, 2})}},
               {{rows, doubles({-infinity, std::log(2.0)})},
                {grad(logsumexp(rows), x), doubles({0, 0, 0.5, 0.5}).reshape({2, 2})},
                {grad(grad(logsumexp(rows), x)(1, 0), x), doubles({0, 0, 0.25, -0.25}).reshape({2, 2})},
                {Rop(rows, x, ones_like(x)), doubles({0, 1})}});
}

}  // namespace
}  // namespace kroton::testing
