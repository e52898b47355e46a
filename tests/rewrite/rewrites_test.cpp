// Rewrites keep answers, NaNs and errors; stabilisation alone gives better ones.

#include <numbers>

#include "support/helpers.h"

namespace kroton::testing {
namespace {

TEST_CASE("Formulas that would overflow give their true values and gradients") {
  IN_EVERY_MODE();
  const Variable x = dvector("x");
  struct Row {
    Variable formula;
    std::vector<double> values, slopes;
    Location where = Location::current();
  };
  constexpr double ln2 = std::numbers::ln2;
  const std::vector<Row> table{
      {log(sigmoid(x)), {-1000, -ln2, 0}, {1, 0.5, 0}},
      {log(1 - sigmoid(x)), {0, -ln2, -1000}, {0, -0.5, -1}},
      {log(1 / (1 + exp(-x))), {-1000, -ln2, 0}, {1, 0.5, 0}},
      {log(1 - 1 / (exp(-x) + 1)), {0, -ln2, -1000}, {0, -0.5, -1}},
      {exp(x) / (1 + exp(x)), {0, 0.5, 1}, {0, 0.25, 0}},
      {log(1 + exp(x)), {0, ln2, 1000}, {0, 0.5, 1}},
      {log(exp(x)), {-1000, 0, 1000}, {1, 1, 1}},
      {log(softmax(x)), {-2000, -1000, 0}, {1, 1, -2}},
      {log(exp(x) / sum(exp(x))), {-2000, -1000, 0}, {1, 1, -2}},
      {log(softmax(x)[slice(0, 1)]), {-2000}, {1, 0, -1}},
      {log(sum(exp(x), {.keepdims = true})), {1000}, {0, 0, 1}},
      {log(mean(exp(x), {.keepdims = true})), {1000 - std::log(3.0)}, {0, 0, 1}},
      {log(exp(x) + exp(-x)), {1000, ln2, 1000}, {-1, 0, 1}},
      {log(1 - sigmoid(x)[slice(2, 3)]), {-1000}, {0, 0, -1}},
  };
  std::vector<Expected> rows;
  for (const Row& row : table) {
    rows.emplace_back(row.formula, doubles(row.values), row.where);
    rows.emplace_back(grad(sum(row.formula), x), doubles(row.slopes), row.where);
  }
  check_values({{x, doubles({-1000, 0, 1000})}}, rows);
}

TEST_CASE("A softmax is stabilised however its sum gets its axis back") {
  IN_EVERY_MODE();
  const Variable m = dmatrix("m"), total = sum(exp(m), {.axis = 1});
  std::vector<Expected> rows;
  for (const Variable& divisor : {dimshuffle(total, {0, 'x'}), expand_dims(total, -1), total(slice(), newaxis)}) {
    rows.emplace_back(log(exp(m) / divisor), array({{-1000., 0.}, {0., -2000.}}));
  }
  check_values({{m, array({{0., 1000.}, {2000., 0.}})}}, rows);
}

TEST_CASE("Formulas that would cancel give their true values") {
  IN_EVERY_MODE();
  const Variable tiny = dscalar("tiny"), large = fscalar("large");
  check_values({{tiny, 1e-20}, {large, 30.F}}, {
                                                   {log(1 + tiny), 1e-20},
                                                   {log(tiny + 1), 1e-20},
                                                   {log(1 - tiny), -1e-20},
                                                   {exp(tiny) - 1, 1e-20},
                                                   {1 - exp(tiny), -1e-20},
                                                   {1 - sigmoid(large), std::exp(-30.F)},
                                                   {log(sigmoid(large)), -std::exp(-30.F)},
                                               });
}

TEST_CASE("Cross-entropies written by hand have finite first and second derivatives") {
  IN_EVERY_MODE();
  const Variable z = fvector("z"), logits = fmatrix("logits"), p = sigmoid(z);
  const Variable target = floats({1, 0, 1});
  const Variable binary = -sum(target * log(p) + (1 - target) * log(1 - p));
  const Variable categorical = -sum(log(softmax(logits)(arange(2), integers({0, 1}))));
  check_values({{z, floats({-200, 200, 0})}, {logits, floats({-200, 200, 0, 300}).reshape({2, 2})}},
               {
                   {binary, 400 + std::numbers::ln2_v<float>},
                   {grad(binary, z), floats({-1, 1, -0.5})},
                   {grad(sum(grad(binary, z)), z), floats({0, 0, 0.25})},
                   {categorical, 400.F},
                   {grad(categorical, logits), floats({-1, 1, 0, 0}).reshape({2, 2})},
               });
}

TEST_CASE("Stabilisation leaves what only looks like its formulas") {
  IN_EVERY_MODE();
  const Variable m = dmatrix("m"), v = dvector("v");
  check_values(
      {{m, array({{0., 0.}, {std::log(3.0), 0.}})}, {v, doubles({1})}},
      {
          // Without keepdims the sums of rows divide the columns.
          {exp(m) / sum(exp(m), {.axis = 1}), array({{0.5, 0.25}, {1.5, 0.25}})},
          {exp(m) / sum(exp(m), {.axis = 1})[newaxis], array({{0.5, 0.25}, {1.5, 0.25}})},
          {exp(m) / sum(exp(m), {.axis = 1})(slice(none, none, -1), newaxis), array({{0.25, 0.25}, {1.5, 0.5}})},
          {log(doubles({1, 1}) + v), doubles({std::numbers::ln2, std::numbers::ln2})},
          {log(1 + cast(127 * v, DType::Int8)), floats({not_a_number})},
      });
}

TEST_CASE("grad never pulls back past a variable that the user names") {
  IN_EVERY_MODE();
  const Variable x = dscalar("x"), p = sigmoid(x), cost = log(p);
  check_values({{x, 0.0}}, {
                               {grad(cost, p), 2.0},
                               {grad(cost, {p, x})[1], 0.5},
                               {grad(cost + x, x, {.consider_constant = {p}}), 1.0},
                               {grad(cost, x, {.known_grads = {{p, 8}}}), 2.0},
                           });
}

TEST_CASE("Inputs and givens are applied before stabilisation") {
  IN_EVERY_MODE();
  const Variable x = dscalar("x"), q = dscalar("q"), p = sigmoid(x);
  check_close(function({p}, log(p))(1)[0], 0.0);
  check_close(function({}, log(p), {.givens = {{p, 1}}})()[0], 0.0);
  check_close(function({x}, log(q), {.givens = {{q, p}}})(-1000)[0], -1000.0);
}

TEST_CASE("A variable that a gradient was stabilised through cannot be replaced") {
  IN_EVERY_MODE();
  const Variable x = dscalar("x"), p = sigmoid(x).named("p");
  const Variable slope = grad(log(p), x);
  CHECK_ERROR_HERE(function({x}, slope, {.givens = {{p, 0.25}}}), GraphError, "p (float64[])", "stable form");
  CHECK_ERROR_HERE(function({x, p}, slope), GraphError, "p (float64[])", "stable form");
  CHECK_ERROR_HERE(function({x}, grad(slope, x), {.givens = {{p, 0.25}}}), GraphError, "p (float64[])");
  check_close(function({}, slope, {.givens = {{x, -1000}}})()[0], 1.0);
}

TEST_CASE("Algebra keeps NaNs and infinities") {
  IN_EVERY_MODE();
  const Variable x = dvector("x");
  constexpr double nan = not_a_number;
  check_values({{x, doubles({nan, infinity, -infinity, 0, -4})}},
               {
                   {x * 0, doubles({nan, nan, nan, 0, 0})},
                   {x - x, doubles({nan, nan, nan, 0, 0})},
                   {x / x, doubles({nan, nan, nan, nan, 1})},
                   {0 / x, doubles({nan, 0, 0, nan, 0})},
                   {x * zeros_like(x), doubles({nan, nan, nan, 0, 0})},
                   {dot(x, zeros_like(x)), nan},
                   {exp(log(x)), doubles({nan, infinity, nan, 0, nan})},
                   {square(sqrt(x)), doubles({nan, infinity, nan, 0, nan})},
                   {x == x, bools({0, 1, 1, 1, 1})},
                   {!(x < 0), bools({1, 1, 0, 1, 0})},
                   {1 / (-x + 0), doubles({nan, 0, 0, infinity, 0.25})},
                   {pow(x, 0), doubles({1, 1, 1, 1, 1})},
                   {pow(x, 0.5), doubles({nan, infinity, infinity, 0, nan})},
                   {pow(x, 3), doubles({nan, infinity, -infinity, 0, -64})},
                   {pow(-x, -1), doubles({nan, 0, 0, -infinity, 0.25})},
               });
}

TEST_CASE("Algebra keeps rounding, wrapping and broadcasting") {
  IN_EVERY_MODE();
  const Variable x = dscalar("x"), n = bscalar("n");
  check_values({{x, 0.1}, {n, -128}}, {
                                          {(x + 1e20) - 1e20, 0.0},
                                          {cast(cast(x, DType::Float32), DType::Float64), double{0.1F}},
                                          {x * doubles({1, 1}), doubles({0.1, 0.1})},
                                          {pow(x, doubles({2, 2})), doubles({0.01, 0.01})},
                                          {floor_div(n * 2, 2), std::int8_t{0}},
                                          {x + -n, -127.9},
                                          {abs(-cast(n + 1, DType::UInt8)), std::uint8_t{127}},
                                      });
}

TEST_CASE("Shape errors survive every rewrite") {
  IN_EVERY_MODE();
  const Variable x = dvector("x"), y = dvector("y"), sum_of_both = x + y;
  for (const Variable& output : {sum_of_both * 0, sum_of_both - y, x * ones_like(y), x - zeros_like(y),
                                 pow(sum_of_both, 0), where(true, x, y), shape(sum_of_both, 0), zeros_like(sum_of_both),
                                 sum_of_both[0], sum_of_both[slice(0, 0)], grad(sum(sum_of_both), x)}) {
    INFO(pp(output));
    CHECK_ERROR(function({x, y}, output)(counting({2}), counting({3})), ShapeError, "2 and 3");
  }
}

TEST_CASE("An op that can fail is checked over its whole extent if any of its values is used") {
  IN_EVERY_MODE();
  const Variable n = lvector("n"), quotient = floor_div(6, n), picked = n[n - 4];
  const auto uses_of = [&](const Variable& x) {
    return Variables{x[0], x * 0, x - x, pow(x, 0), where(n != 0, x, 0), where(true, n, x), (x > 0) && false};
  };
  for (const Variable& output : uses_of(quotient)) {
    INFO(pp(output));
    CHECK_ERROR(function({n}, output)(integers({3, 0})), ValueError, "division by zero");
  }
  for (const Variable& output : uses_of(picked)) {
    INFO(pp(output));
    CHECK_ERROR(function({n}, output)(integers({3, 0})), IndexError, "index -4");
  }
}

TEST_CASE("Constants that fail are not folded into an answer") {
  IN_EVERY_MODE();
  CHECK_ERROR_HERE(floor_div(integers({1}), integers({0})).eval(), ValueError, "division by zero");
  CHECK_ERROR_HERE(constant(doubles({1}))[integers({1})].eval(), IndexError, "index 1");
}

TEST_CASE("Equal subgraphs are merged") {
  const Variable x = dvector("x");
  const Variable once = tanh(x + 1);
  CHECK(debugprint(function({x}, tanh(x + 1) * tanh(x + 1))) == debugprint(function({x}, once * once)));
}

TEST_CASE("Constants are folded, identities dropped and small powers multiplied out") {
  const Variable x = dvector("x");
  const std::vector<std::pair<Variable, std::string>> vanishing{
      {x + exp(constant(2.0)), "exp"},
      {x * 1, "mul"},
      {x - 0, "sub"},
      {-(-x), "neg"},
      {x / 4, "div"},
      {pow(x, 2), "pow"},
      {pow(x, 7), "pow"},
      {pow(x, -2), "pow"},
  };
  for (const auto& [output, op] : vanishing) {
    INFO(pp(output));
    CHECK(mentions(function({x}, output, {.mode = Mode::FastCompile}), op));
    CHECK_FALSE(mentions(function({x}, output), op));
  }
  CHECK(mentions(function({x}, pow(x, 2.5)), "pow"));
  CHECK(mentions(function({x}, x / 3), "div"));
}

TEST_CASE("A stable form adds nothing to the gradient of an element that was not picked") {
  IN_EVERY_MODE();
  const Variable p = dvector("p");
  check_values({{p, doubles({0.5, 1})}},
               {{grad(sum(log((1 - p)[p < 1])), p), doubles({-2, 0})}, {grad(log((1 + -p)[0]), p), doubles({-2, 0})}});
}

TEST_CASE("A logistic quotient keeps its digits in both tails, whatever its numerator") {
  IN_EVERY_MODE();
  const Variable x = fvector("x");
  constexpr double numerator = 0x1p100;
  const std::vector<double> at{-18, -15, 0, 88, 100, 1000};
  std::vector<double> values, slopes, sigmoid_slopes;
  for (const double point : at) {
    const double small = std::exp(-std::abs(point)), density = small / ((1 + small) * (1 + small));
    values.push_back(numerator * (point > 0 ? small : 1) / (1 + small));
    slopes.push_back(-numerator * density);
    sigmoid_slopes.push_back(density);
  }
  const Variable quotient = numerator / (1 + exp(x));
  sigmoid_slopes.resize(3);
  check_values({{x, floats(at)}}, {{quotient, floats(values)},
                                   {grad(sum(quotient), x), floats(slopes)},
                                   {grad(sum(sigmoid(-x)), x)[slice(0, 3)] * -1, floats(sigmoid_slopes)}});
}

TEST_CASE("A stable form that is 0 has the sign that the formula had") {
  IN_EVERY_MODE();
  const Variable x = dscalar("x");
  check_values({{x, 0.0}}, {{1 / (1 - exp(x)), infinity}, {1 / log(1 - x), infinity}});
}

TEST_CASE("A long chain of stable forms is differentiated, and still knows what it skipped") {
  const Variable x = dscalar("x"), first = sigmoid(x), other = dscalar("other");
  Variable p = first;
  for (int i = 0; i < 3001; ++i) p = 1 - p;
  const Variable slope = grad(p, x);
  check_values({{x, 0.0}}, {{slope, -0.25}});
  CHECK_ERROR(function({x, other}, slope, {.givens = {{first, other}}}), GraphError, "sigmoid(x)");
}

TEST_CASE("0 and -0 are not the same operand") {
  IN_EVERY_MODE();
  const Variable x = dscalar("x");
  const double half_turn = std::acos(-1.0);
  check_values({{x, -1.0}},
               {{exp(atan2(0.0, x)) / (1 + exp(atan2(-0.0, x))), std::exp(half_turn) / (1 + std::exp(-half_turn))}});
}

TEST_CASE("Only a position of -1 stands for a scan's last state, and no slice does") {
  IN_EVERY_MODE();
  const Variable x = dvector("x");
  const Variable states = scan({.states = {x}, .steps = 5}, [](const ScanStep& at) {
                            return StepResults{.next = 2 * at.states[0]};
                          }).states[0];
  const Variable nothing = states(slice(-1, 2), 0);
  check_values({{x, doubles({1, 2})}}, {{nothing, doubles({})},
                                        {grad(sum(nothing), x), doubles({0, 0})},
                                        {states(slice(-1, 5), 1), doubles({64})},
                                        {states(-1, constant(integers({1, 1, 0}))), doubles({64, 64, 32})},
                                        {grad(states(-1, 1), x), doubles({0, 32})}});
}

}  // namespace
}  // namespace kroton::testing
