// A user's scalar ops, and ops with callbacks.

#include <new>
#include <optional>

#include "support/helpers.h"

namespace kroton::testing {
namespace {

using V = const Variable&;

constexpr auto mish_formula = [](const auto& x) { return x * tanh(log(1 + exp(x))); };

ElementwiseOp make_hypot() {
  return ElementwiseOp({
      .name = "hypot",
      .value = [](V x, V y) { return sqrt(x * x + y * y); },
      .slopes = {[](V x, V, V z) { return where(z == 0, 0, x / z); },
                 [](V, V y, V z) { return where(z == 0, 0, y / z); }},
  });
}

TEST_CASE("A user's scalar op broadcasts, promotes and is stabilised") {
  IN_EVERY_MODE();
  const ElementwiseOp mish({.name = "mish", .value = mish_formula}), hypot = make_hypot();
  const ElementwiseOp first({"first", [](V x, V) { return x; }}), two({"two", [](V) { return 2; }});
  const Variable x = fvector("x"), n = lscalar("n");
  check_values({{x, floats({3, 1000})}, {n, 4}}, {
                                                     {mish(x), floats({3 * std::tanh(std::log1p(std::exp(3))), 1000})},
                                                     {grad(sum(mish(x)), x)[1], 1.F},
                                                     {hypot(x, 4), floats({5, std::hypot(1000, 4)})},
                                                     {hypot(n, 3), 5.0},
                                                     {first(n, x), doubles({4, 4})},
                                                     {two(x), floats({2, 2})},
                                                 });
}

TEST_CASE("The side that a scalar op's own where does not take adds 0") {
  IN_EVERY_MODE();
  const ElementwiseOp gate(
      {.name = "gate", .value = [](const Variable& a, const Variable& b) { return where(a > 0, b, 0); }});
  const Variable x = dvector("x");
  check_values({{x, doubles({-1, 4})}}, {{grad(sum(gate(x, sqrt(x))), x), doubles({0, 0.25})}});
}

TEST_CASE("A user's scalar op is fused, and prints under its own name") {
  const ElementwiseOp mish({.name = "mish", .value = mish_formula});
  const Variable x = dvector("x"), cost = sum(mish(2 * x) + 1);
  CHECK(pp(mish(x) + 1) == "(mish(x) + 1)");
  CHECK_THAT(debugprint(cost), ContainsSubstring("mish") && !ContainsSubstring("tanh"));
  const Function f = function({x}, cost);
  f(counting({100}));
  CHECK(f.stats().kernels == 1);
  CHECK_THAT(debugprint(f), ContainsSubstring("mish"));
  CHECK_ERROR_HERE(function({x}, make_hypot()(x, doubles({1, 2})))(counting({3})), ShapeError, "hypot", "3 and 2");
}

TEST_CASE("A user's scalar op has derivatives of every order, from its slopes or from its value") {
  const ElementwiseOp hypot = make_hypot();
  const ElementwiseOp nested({"nested", [&](V x, V y) { return hypot(x, y) * mish_formula(x); }});
  for (const ElementwiseOp& op : {hypot, nested}) {
    const std::vector<Tensor> point{array({{0.5, -1.0}, {2.0, 0.25}}), doubles({1.5, -0.75})};
    const auto first = [&](const Variables& v) { return op(v[0], v[1]) + op(v[0], v[0]); };
    CHECK_NOTHROW(verify_grad(first, point));
    CHECK_NOTHROW(verify_grad([&](const Variables& v) { return grad(sum(first(v)), v[1]); }, point));
  }
  IN_EVERY_MODE();
  const Variable x = dvector("x");
  const ElementwiseOp root({"root", [](V a) { return sqrt(a); }});
  check_values({{x, doubles({0, 3})}}, {
                                           {grad(sum(hypot(x, 0)), x), doubles({0, 1})},
                                           {jacobian(hypot(x, 4), x), array({{0., 0.}, {0., 0.6}})},
                                           {grad(sum(where(x > 2, root(x - 2), 0)), x), doubles({0, 0.5})},
                                           {vectorize(hypot(x, 4), {{x, stack({x})}}), array({{4., 5.}})},
                                       });
}

TEST_CASE("Users' ops are not taken for Kroton's, or for each other, by their names") {
  IN_EVERY_MODE();
  const Variable x = dscalar("x");
  const ElementwiseOp twice({"exp", [](V a) { return 2 * a; }}), thrice({"exp", [](V a) { return 3 * a; }});
  const auto adding = [](const std::string& name, double amount) {
    return ExternalOp({.name = name,
                       .results_like = [](const Variables& inputs) { return inputs; },
                       .compute = [=](std::span<const Tensor> inputs,
                                      std::span<Tensor> results) { results[0] = inputs[0].item<double>() + amount; },
                       .gradient = [](auto&, auto&, const Variables& gradients) { return gradients; }});
  };
  check_values({{x, 1.0}}, {
                               {twice(x) + thrice(x), 5.0},
                               {grad(log(twice(x)), x), 1.0},
                               {grad(log(twice(x + 1)), x), 0.5},
                               {adding("f", 1)(x)[0] * adding("f", 2)(x)[0], 6.0},
                               {log(adding("exp", 1)(x)[0]), std::log(2.0)},
                               {adding("log", 1)(exp(x))[0], std::exp(1.0) + 1},
                               {adding("stop_gradient", 1)(x)[0], 2.0},
                           });
}

TEST_CASE("A scalar op that cannot work is refused") {
  CHECK_ERROR(ElementwiseOp({.name = "empty", .value = std::function<Variable(Variable)>()}), ValueError, "no formula");
  const Variable w = dscalar("w"), x = dscalar("x");
  const auto same = [](V a) { return a; };
  const auto product = [](V a, V b) { return a * b; };
  CHECK_ERROR(ElementwiseOp({"f", [](V a) { return sum(tile(a, {2})); }}), TypeError, "not elementwise");
  CHECK_ERROR(ElementwiseOp({"f", [&](V a) { return a * w; }}), GraphError, "w (float64[])", "operand");
  CHECK_ERROR_HERE(ElementwiseOp({"f\n", same}), ValueError, "letters, digits");
  CHECK_ERROR_HERE(ElementwiseOp({"f", nullptr}), ValueError, "no formula");
  CHECK_ERROR_HERE(ElementwiseOp({"f", product, {product}}), TypeError, "2 operands and 1 slopes");
  CHECK_ERROR_HERE(ElementwiseOp({"f", product, {same, same}}), TypeError, "takes 1 arguments");
  const ElementwiseOp scaled({"scaled", product, {[](V, V b) { return b; }, nullptr}});
  CHECK_ERROR_HERE(scaled(x), TypeError, "scaled", "2 operands");
  CHECK_ERROR_HERE(grad(scaled(x, w), w), GradientError, "scaled", "operand 1, w");
  check_values({{w, 3.0}, {x, 1.0}}, {{grad(scaled(x, w), x) * x, 3.0}});
}

/// The running sums of x * scale, and their last. It is the manual's example.
ExternalOpDefinition running_total() {
  return {
      .name = "running_total",
      .results_like = [](const Variables& in) { return Variables{in[0], sum(in[0])}; },
      .compute =
          [](std::span<const Tensor> in, std::span<Tensor> out) {
            double total = 0;
            const std::span<double> sums = out[0].data<double>();
            for (std::size_t i = 0; i < sums.size(); ++i)
              sums[i] = total += in[0].data<double>()[i] * in[1].item<double>();
            out[1] = total;
          },
      .gradient =
          [](const Variables& in, const Variables& /*out*/, const Variables& g) {
            const Variable later = sum(g[0]) - cumsum(g[0]) + g[0] + g[1];
            return Variables{later * in[1], dot(later, in[0])};
          },
  };
}

TEST_CASE("An op with a callback has several inputs and results, of any extents") {
  IN_EVERY_MODE();
  const ExternalOp op(running_total());
  const Variable x = dvector("x"), scale = dscalar("scale");
  const std::vector<Variable> results = op(x + 1, scale);
  CHECK(pp(results[1]) == "running_total((x + 1), scale).1");
  const Function f = function({x, scale}, {results[0] * 2, results[1], op(x[x > 0], 1.0)[0]});
  for (const int count : {3, 0, 5, 1}) {
    const Outputs got = f(counting({count}), 2);
    CHECK(got[0].shape() == Shape{count});
    check_close(got[1], count * (count + 1.0));
  }
  check_close(f(counting({3}), 2)[0], doubles({4, 12, 24}));
  check_close(f(counting({3}), 2)[2], doubles({1, 3}));
  check_type(op(doubles({1, 2}), scale)[0], "float64[2]");
}

TEST_CASE("An op with a callback has derivatives of every order") {
  const ExternalOp op(running_total());
  const std::vector<Tensor> point{doubles({0.5, -1, 2}), 1.5};
  const auto cost = [&](const Variables& v) { return sum(sin(op(v[0], v[1])[0])) * op(v[0], v[1])[1]; };
  CHECK_NOTHROW(verify_grad(cost, point));
  CHECK_NOTHROW(verify_grad([&](const Variables& v) { return grad(cost(v), v[0]); }, point));
  IN_EVERY_MODE();
  const Variable x = dvector("x"), scale = dscalar("scale");
  check_values({{x, doubles({1, not_a_number})}, {scale, 2.0}},
               {{jacobian(op(x, scale)[0], x), array({{2., 0.}, {2., 2.}})},
                {grad(where(scale < 0, op(x, scale)[1], scale), scale), 1.0}});
}

TEST_CASE("A callback runs once a call, only if its values are used, and its shape rule always") {
  const Mode mode = GENERATE(Mode::FastRun, Mode::FastCompile);
  int runs = 0;
  const ExternalOp op({.name = "inner",
                       .results_like = [](const Variables& in) { return Variables(dot(in[0], in[1])); },
                       .compute = [&](auto, auto) { ++runs; }});
  const Variable x = dvector("x"), y = dvector("y"), fixed = doubles({1});
  const Function f = function({x, y}, op(x, y)[0] + op(x, y)[0] + op(fixed, fixed)[0], {.mode = mode});
  CHECK(runs == 0);
  check_close(f(counting({2}), counting({2}))[0], 0.0);
  CHECK(runs == 2);
  CHECK_ERROR(f(counting({2}), counting({3})), ShapeError, "inner", "2 and 3");
  runs = 0;
  function({x, y}, zeros_like(op(x, y)[0]), {.mode = mode})(counting({2}), counting({2}));
  CHECK(runs == 0);
}

TEST_CASE("A callback's exception leaves the call as itself, and changes nothing") {
  IN_EVERY_MODE();
  struct Own {
    int code;
  };
  std::function<void()> trouble;
  const ExternalOp op({.name = "risky",
                       .results_like = [](const Variables& in) { return in; },
                       .compute = [&](auto in, auto out) { out[0] = in[0], trouble(); }});
  const Shared w = shared(Tensor::ones({100}), "w"), count = shared(0.0, "count");
  const Function step = function({}, op(count)[0], {.updates = {{w, w * 2}, {count, count + 1}}});
  trouble = [] { throw Own{7}; };
  CHECK_THROWS_AS(step(), Own);
  trouble = [] { throw 7; };
  CHECK_THROWS_AS(step(), int);
  trouble = [] { throw std::bad_array_new_length(); };
  CHECK_THROWS_AS(step(), std::bad_array_new_length);
  trouble = [] { throw IndexError("mine"); };
  CHECK_THROWS_WITH(step(), "mine");
  CHECK(w.get_value() == Tensor::ones({100}));
  trouble = [] {};
  check_close(step()[0], 0.0);
  check_close(count.get_value(), 1.0);
}

TEST_CASE("A callback that gives a wrong dtype or shape is an error, and cannot write its inputs") {
  IN_EVERY_MODE();
  const Variable x = dvector("x");
  const Tensor argument = doubles({1, 2});
  const auto run = [&](const std::function<void(std::span<const Tensor>, std::span<Tensor>)>& compute) {
    return function({x}, ExternalOp({"mine", [](const Variables& in) { return in; }, compute})(x))(argument);
  };
  CHECK_ERROR(run([](auto, auto out) { out[0] = floats({1, 2}); }), TypeError, "mine", "float32", "float64");
  CHECK_ERROR(run([](auto, auto out) { out[0] = doubles({1, 2, 3}); }), ShapeError, "mine", "[3]", "[2]");
  const auto overwrite = [](std::span<const Tensor> in, std::span<Tensor> out) {
    out[0] = in[0];
    out[0].data<double>()[0] = 9;
  };
  check_close(run(overwrite)[0], doubles({9, 2}));
  CHECK(argument == doubles({1, 2}));
  CHECK_ERROR_HERE(ExternalOp({"mine", {}, {}}), ValueError, "results_like and compute");
}

TEST_CASE("A gradient that a user's op lacks or gets wrong is an error that names the op") {
  const Variable x = dvector("x"), scale = dscalar("scale");
  ExternalOpDefinition definition = running_total();
  const auto total = [&] { return ExternalOp(definition)(x, scale)[1]; };
  definition.undefined_gradients = {1};
  CHECK_NOTHROW(grad(total(), x));
  CHECK_ERROR(grad(total(), scale), GradientError, "running_total", "input 1, scale");
  definition.gradient = [](const Variables& in, auto&, auto&) { return Variables{in[0]}; };
  CHECK_ERROR(grad(total(), x), GradientError, "running_total", "1 gradients for 2 inputs");
  definition.gradient = [](const Variables& in, auto&, auto&) { return Variables{in[1], in[1]}; };
  CHECK_ERROR(grad(total(), x), TypeError, "gradient of running_total", "another rank");
  definition.gradient = nullptr;
  CHECK_ERROR(grad(total(), x), GradientError, "running_total", "without a gradient");
  CHECK_NOTHROW(grad(stop_gradient(total()) * scale, scale));
}

TEST_CASE("An op with a callback is vectorised by its batch rule, or else by a loop") {
  IN_EVERY_MODE();
  const Variable x = dvector("x"), xs = dmatrix("xs");
  ExternalOpDefinition definition = running_total();
  const auto batched = [&] { return vectorize(ExternalOp(definition)(x, 2.0), {{x, xs}}); };
  check_values({{xs, counting({2, 2})}}, {{batched()[0], array({{0., 2.}, {4., 10.}})},
                                          {batched()[1], doubles({2, 10})},
                                          {grad(sum(batched()[0]), xs), array({{4., 2.}, {4., 2.}})}});
  CHECK(batched()[0].eval({{xs, counting({0, 3})}}).shape() == Shape{0, 3});
  definition.batch = [](const Variables& in) {
    const Variable terms = in[0] * expand_dims(in[1], 1);
    return Variables{cumsum(terms, {.axis = 1}), sum(terms, {.axis = 1})};
  };
  check_values({{xs, counting({2, 2})}},
               {{batched()[0], array({{0., 2.}, {4., 10.}})}, {batched()[1], doubles({2, 10})}});
  definition.batch = [](const Variables& in) { return Variables{in[0], in[0]}; };
  CHECK_ERROR(batched(), TypeError, "running_total", "no batch of");
}

TEST_CASE("A Jacobian goes through a gradient that is itself an op with a callback") {
  IN_EVERY_MODE();
  // A reversal is its own adjoint.
  std::optional<ExternalOp> reversed;
  reversed.emplace(ExternalOpDefinition{
      .name = "reversed",
      .results_like = [](const Variables& in) { return in; },
      .compute =
          [](std::span<const Tensor> in, std::span<Tensor> out) {
            std::ranges::reverse_copy(in[0].data<double>(), out[0].data<double>().begin());
          },
      .gradient = [&](auto&, auto&, const Variables& g) { return Variables(reversed.value()(g[0])); },
  });
  const Variable x = dvector("x"), y = reversed.value()(square(x))[0];
  check_values({{x, doubles({1, 3})}},
               {{jacobian(y, x), array({{0., 6.}, {2., 0.}})},
                {jacobian(y, x, {.direction = Direction::Reverse}), array({{0., 6.}, {2., 0.}})},
                {hessian(dot(y, x), x), array({{6., 8.}, {8., 2.}})}});
}

TEST_CASE("Users' ops, their rules and prints work in loops, and in a branch only if it is taken") {
  IN_EVERY_MODE();
  const ElementwiseOp hypot = make_hypot();
  const ExternalOp total(running_total());
  const Variable xs = dvector("xs"), a = dscalar("a");
  const Variable length = foldl([&](V so_far, V x) { return hypot(so_far, print(x, "x")); }, xs, constant(0.0));
  const Variable scaled = map([&](V x) { return total(xs, x)[1]; }, xs);
  const Variable chosen = ifelse(length > 0, print(length, "taken"), print(-length, "untaken"));
  const Function f =
      function({xs}, {chosen, scaled, map([](V x) { return -x; }, xs)}, {.rewrites = {{"negation", -a, a * -1}}});
  Outputs got;
  CHECK(printed_by([&] { got = f(doubles({3, 4})); }) == "x: 3\nx: 4\ntaken: 5\n");
  check_close(got[0], 5.0);
  check_close(got[1], doubles({21, 28}));
  check_close(got[2], doubles({-3, -4}));
  printed_by([&] { check_values({{xs, doubles({3, 4})}}, {{grad(length, xs), doubles({0.6, 0.8})}}); });
}

}  // namespace
}  // namespace kroton::testing
