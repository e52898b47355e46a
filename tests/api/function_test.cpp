// Making functions and calling them.

#include <array>
#include <sstream>

#include "support/helpers.h"

namespace kroton::testing {
namespace {

TEST_CASE("A function has no output, one or many, each a tensor of its own") {
  IN_EVERY_MODE();
  const Variable x = dvector("x"), twice = 2 * x;
  CHECK(function({}, {})().empty());
  CHECK_ERROR(function({x}, twice)(doubles({1}))[1], IndexError, "1");

  const Tensor argument = counting({20});
  Outputs got = function({x}, {x, x, twice, twice, sum(x), 7, doubles({8})})(argument);
  REQUIRE(got.size() == 7);
  got[0].data<double>()[1] = got[2].data<double>()[1] = -1;
  check_close(argument, counting({20}));
  check_close(got[1], argument);
  CHECK(got[3].at<double>({1}) == 2);
  check_close(got[4], 190.0);
  check_close(got[5], std::int64_t{7});
  check_close(got[6], doubles({8}));
}

TEST_CASE("An argument is a tensor, a number or a range") {
  IN_EVERY_MODE();
  const Variable m = dmatrix("m"), v = dvector("v"), s = dscalar("s");
  const Function f = function({m, v, s}, dot(m, v) + s);
  const std::vector<std::vector<double>> rows{{0, 1}, {2, 3}};
  const std::array<double, 2> weights{1, 10};
  check_close(f(rows, weights, 1)[0], doubles({11, 33}));
  check_close(f(counting({2, 2}), std::span(weights), 1.F)[0], doubles({11, 33}));
  check_close(f(rows, std::vector{1, 10}, true)[0], doubles({11, 33}));
  check_close(f.call(std::vector<Tensor>{counting({2, 2}), array(weights), 1.0})[0], doubles({11, 33}));
}

TEST_CASE("The last inputs may have defaults") {
  IN_EVERY_MODE();
  const Variable x = dscalar("x"), y = fscalar("y"), z = dvector("z");
  std::vector memory{1.0, 2.0};
  const Function f =
      function({x, In(y, {.value = 0.5}), In(z, {.value = Tensor::view(memory.data(), {2})})}, x + y * z);
  memory[0] = 9;
  check_close(f(1, 2, doubles({3}))[0], doubles({7}));
  check_close(f(1, 2)[0], doubles({3, 5}));
  check_close(f(1)[0], doubles({1.5, 2}));
  CHECK_ERROR(f(), TypeError, "1 to 3 arguments", "x, y, z");
  CHECK_ERROR_HERE(function({In(x, {.value = 1.0}), y}, x + y), TypeError, "y (float32[])", "no default");
  CHECK_ERROR_HERE(function({In(z, {.value = 1.0})}, z), TypeError, "z (float64[?])", "rank");
}

TEST_CASE("Any variable can be an input, and the graph is cut there") {
  IN_EVERY_MODE();
  const Variable x = dvector("x"), h = exp(x), cost = sum(square(h));
  const Outputs cut = function({h}, {cost, grad(cost, h)})(doubles({1, 2}));
  check_close(cut[0], 5.0);
  check_close(cut[1], doubles({2, 4}));
  check_close(function({x, h}, h - x)(doubles({1}), doubles({5}))[0], doubles({4}));
}

TEST_CASE("Inputs that cannot be, or are missing, are named") {
  const Variable x = dscalar("x"), y = dscalar("y");
  const Shared w = shared(1.0, "w");
  const Variable one = constant(1.0, "one");
  CHECK_ERROR_HERE(function({x}, x + y), GraphError, "y (float64[])", "not among the inputs");
  CHECK_ERROR_HERE(function({}, {}, {.updates = {{w, y}}}), GraphError, "y (float64[])");
  CHECK_ERROR_HERE(function({x, x}, x), GraphError, "x (float64[])", "twice");
  CHECK_ERROR_HERE(function({w}, w), TypeError, "w (float64[])", "givens");
  CHECK_ERROR_HERE(function({one}, one), TypeError, "constant");
  CHECK_ERROR_HERE(function({}, Variable()), GraphError, "default-constructed");
}

TEST_CASE("on_unused_input raises, warns or ignores") {
  IN_EVERY_MODE();
  const Variable x = dscalar("x"), spare = dvector("spare");
  const auto call = [&](Policy policy) {
    check_close(function({spare, x}, -x, {.on_unused_input = policy})(doubles({1}), 2)[0], -2.0);
  };
  CHECK_ERROR(call(Policy::Raise), GraphError, "spare (float64[?])", "unused", "on_unused_input");
  CHECK_THAT(warnings_of([&] { call(Policy::Warn); }), ContainsSubstring("spare"));
  CHECK(warnings_of([&] { call(Policy::Ignore); }).empty());
  check_close(function({spare}, size(spare))(counting({3}))[0], std::int64_t{3});
}

TEST_CASE("Outputs and updates read the old state, and updates land together") {
  IN_EVERY_MODE();
  const Shared a = shared(doubles({1, 2}), "a"), b = shared(doubles({10, 20}), "b"), c = shared(0.F, "c");
  const Function step = function({}, a + b, {.updates = {{a, a + b}, {b, a}, {c, 2}}});
  check_close(step()[0], doubles({11, 22}));
  check_close(step()[0], doubles({12, 24}));
  check_close(a.get_value(), doubles({12, 24}));
  check_close(b.get_value(), doubles({11, 22}));
  check_close(c.get_value(), 2.F);
}

TEST_CASE("An update is one value of its shared variable's dtype and rank") {
  const Shared w = shared(floats({1}), "w");
  const Variable x = fvector("x");
  CHECK_ERROR_HERE(function({}, {}, {.updates = {{w, w + 1}, {w, w - 1}}}), GraphError, "w (float32[?])",
                   "two updates");
  CHECK_ERROR_HERE(function({}, {}, {.updates = {{w, w * constant(2.0)}}}), TypeError, "w (float32[?])", "float64");
  CHECK_ERROR_HERE(function({}, {}, {.updates = {{w, sum(w)}}}), TypeError, "w (float32[?])", "rank");
  CHECK_ERROR_HERE(function({x}, {}, {.updates = {{x, x + 1}}}), TypeError, "x (float32[?])", "not a shared");
}

TEST_CASE("Givens replace everywhere and all at once") {
  IN_EVERY_MODE();
  const Shared a = shared(1.0, "a"), b = shared(10.0, "b"), last = shared(0.0, "last");
  const Variable x = dscalar("x"), h = exp(x);
  check_close(function({}, a - b, {.givens = {{a, b}, {b, a}}})()[0], 9.0);
  check_close(function({}, a, {.givens = {{a, a + 1}}})()[0], 2.0);
  check_close(function({}, h + 1, {.updates = {{last, h}}, .givens = {{h, b}}})()[0], 11.0);
  check_close(last.get_value(), 10.0);
  check_close(function({x}, grad(a * a, a), {.givens = {{a, x}}})(4)[0], 8.0);
  check_close(a.get_value(), 1.0);
}

TEST_CASE("A given is one value of its variable's type") {
  IN_EVERY_MODE();
  const Variable x = dscalar("x"), v = dvector("v"), three = input({DType::Float64, {3}}, "three");
  CHECK_ERROR_HERE(function({v}, x, {.givens = {{x, v}}}), TypeError, "x (float64[])", "v (float64[?])");
  CHECK_ERROR_HERE(function({}, x, {.givens = {{x, 1}, {x, 2}}}), GraphError, "x (float64[])", "two givens");
  CHECK_ERROR_HERE(function({x}, x, {.givens = {{x, 1}}}), GraphError, "x (float64[])", "is an input");
  const Function total = function({v}, sum(three), {.givens = {{three, v}}});
  check_close(total(counting({3}))[0], 3.0);
  CHECK_ERROR(total(counting({4})), ShapeError, "4 where 3", "v (float64[4])");
}

TEST_CASE("An argument loses precision only as a plain number, or with allow_input_downcast") {
  IN_EVERY_MODE();
  const Variable x = fscalar("x"), n = bscalar("n");
  const Function strict = function({x, n}, x * n);
  check_close(strict(0.1, 2)[0], 0.2F);
  check_close(strict(Tensor(std::int16_t{3}), Tensor(true))[0], 3.F);
  CHECK_ERROR(strict(Tensor(0.1), 2), TypeError, "argument 1", "x (float32[])", "float64", "allow_input_downcast");
  CHECK_ERROR(strict(1, Tensor(2)), TypeError, "argument 2", "int32");
  CHECK_ERROR(strict(1, 2.0), TypeError, "argument 2", "float64");
  CHECK_ERROR(strict(1, 300), ValueError, "argument 2", "300", "int8");

  const Function lenient = function({x, n}, x * n, {.allow_input_downcast = true});
  check_close(lenient(Tensor(0.1), Tensor(2))[0], 0.2F);
  check_close(lenient(1, 2.9)[0], 2.F);
  CHECK_ERROR(lenient(1, Tensor(300)), ValueError, "300", "int8");
}

TEST_CASE("A function keeps its name and its mode, and outlives its graph") {
  const Mode mode = GENERATE(Mode::FastRun, Mode::FastCompile, Mode::Debug);
  const Function f = [&] {
    const Variable x = dscalar("x");
    return function({x}, x * shared(3.0), {.name = "triple", .mode = mode});
  }();
  CHECK(f.name() == "triple");
  CHECK(f.mode() == mode);
  check_close(Function(f)(2)[0], 6.0);
  CHECK(f.stats().compilations == (mode == Mode::FastCompile ? 0 : 1));
  CHECK_ERROR(f(), TypeError, "triple: ");
}

TEST_CASE("eval computes a value once, and runs no default update") {
  IN_EVERY_MODE();
  const Variable x = fscalar("x"), v = dvector("v"), h = x * x;
  const Shared w = shared(10.0, "w");
  w.set_default_update(w + 1);
  check_close((h * v + w).eval({{x, 2}, {v, doubles({1, 2})}}), doubles({14, 18}));
  check_close((h + 1).eval({{h, 0.5}, {v, doubles({})}}), 1.5F);
  check_close(w.eval(), 10.0);
  CHECK_ERROR_HERE(h.eval(), GraphError, "eval", "x (float32[])");
  CHECK_ERROR_HERE(v.eval({{v, 1.0}}), TypeError, "v (float64[?])", "rank");
}

TEST_CASE("into reuses the outputs' memory, whatever they held") {
  IN_EVERY_MODE();
  const Variable x = dvector("x");
  const Function negate = function({x}, -x);
  Outputs outputs = function({x}, {cast(x, DType::Int8), x, x, x, x})(counting({3}));
  negate.into(outputs, Tensor::ones({100}));
  REQUIRE(outputs.size() == 1);
  const double* const memory = outputs[0].data<double>().data();
  const Tensor kept = outputs[0];
  negate.into(outputs, Tensor::full({100}, 2.0));
  CHECK(outputs[0].data<double>().data() == memory);
  check_close(outputs[0], Tensor::full({100}, -2.0));
  check_close(kept, Tensor::full({100}, -1.0));
}

TEST_CASE("into writes through a view only if it is writable and fits") {
  IN_EVERY_MODE();
  const Variable x = dvector("x");
  const Function negate = function({x}, -x);
  std::vector memory{0.0, 0.0};
  Outputs outputs;
  outputs.resize(1);
  for (const Tensor& view : {Tensor::view(memory.data(), {2}), Tensor::view(memory.data(), {1}),
                             Tensor::view(&std::as_const(memory)[0], {2})}) {
    memory.assign(2, 0);
    outputs[0] = view;
    negate.into(outputs, doubles({1, 2}));
    check_close(outputs[0], doubles({-1, -2}));
    CHECK(memory[0] == (view.size() == 2 && !view.is_read_only() ? -1 : 0));
  }
}

TEST_CASE("An output of one call can be an argument of the next") {
  IN_EVERY_MODE();
  const Variable x = dvector("x"), y = dvector("y");
  const Function cross = function({x, y}, {y[slice(none, none, -1)], concatenate({x, x})});
  // Three elements live inside the tensor, and forty on the heap.
  const std::int64_t count = GENERATE(3, 40);
  Outputs outputs = cross(counting({count}), counting({count}));
  for (int call = 0; call < 3; ++call) {
    const Outputs expected = cross(outputs[0], outputs[1]);
    cross.into(outputs, outputs[0], outputs[1].view());
    check_close(outputs[0], expected[0]);
    check_close(outputs[1], expected[1]);
  }
}

TEST_CASE("An argument that is a view of an updated variable has the old value") {
  IN_EVERY_MODE();
  const Shared w = shared(counting({100}), "w");
  const Variable x = dvector("x");
  const Function step = function({x}, x, {.updates = {{w, w + x[slice(none, none, -1)]}}});
  check_close(step(w.get_value({.borrow = true}))[0], counting({100}));
  check_close(w.get_value(), Tensor::full({100}, 99.0));
}

TEST_CASE("An output may be a view of a shared variable that the call only reads") {
  IN_EVERY_MODE();
  const Shared w = shared(counting({100}), "w");
  Outputs outputs;
  outputs.resize(1);
  outputs[0] = w.get_value({.borrow = true});
  CHECK_ERROR(function({}, -w, {.updates = {{w, w + 1}}}).into(outputs), ValueError, "w (float64[?])", "shares");
  function({}, w + w[slice(none, none, -1)]).into(outputs);
  check_close(w.get_value(), Tensor::full({100}, 99.0));

  outputs.resize(2);
  outputs[1] = outputs[0];
  CHECK_ERROR(function({}, {w + 1, w + 2}).into(outputs), ValueError, "output 1", "shares");
}

TEST_CASE("A given for a constant reaches all that was built on it") {
  IN_EVERY_MODE();
  const Variable x = dscalar("x"), power = constant(2.0), count = constant(std::int64_t{3}), literal = 2.0;
  const Variable y = pow(x, power);
  const Outputs got = function({x}, {y, grad(y, x), arange(count)}, {.givens = {{power, 3.0}, {count, 4}}})(2);
  CHECK(got[0] == Tensor(8.0));
  CHECK(got[1] == Tensor(12.0));
  CHECK(got[2] == integers({0, 1, 2, 3}));
  CHECK_ERROR(function({x}, x * literal, {.givens = {{literal, 3.0}}}), TypeError, "literal");
}

TEST_CASE("A function can be declared first and assigned later, and its outputs print") {
  Function later;
  CHECK_ERROR(later(), GraphError, "default-constructed Function");
  const Shared w = shared(std::vector{1.0, 2.0});
  later = function({}, {w, sum(w)});
  std::ostringstream text;
  text << w.type() << ' ' << later();
  CHECK(text.str() == "float64[?] [1, 2]\n3");
}

TEST_CASE("compile gives an output whose length values decide its rank") {
  IN_EVERY_MODE();
  const Variable x = dmatrix("x");
  CHECK(function({x}, x[sum(x, {1}) > 0]).compile({{5, 3}})[0].shape() == Shape{0, 3});
}

}  // namespace
}  // namespace kroton::testing
