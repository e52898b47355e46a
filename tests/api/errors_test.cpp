// A call that goes wrong throws a typed error in the user's words, and changes nothing.

#include <kroton/nn.h>

#include <type_traits>

#include "support/helpers.h"

namespace kroton::testing {
namespace {

template <class... Kinds>
constexpr bool all_are_errors = (std::is_base_of_v<Error, Kinds> && ...);
static_assert(all_are_errors<TypeError, ShapeError, IndexError, ValueError, GraphError, GradientError, MemoryError,
                             CompilationError, MismatchError, IoError, InternalError>);
static_assert(std::is_base_of_v<std::runtime_error, Error>);

/// A variable, and the start of the errors that its node raises.
struct Built {
  Built(Variable built, Location where = Location::current()) : variable(std::move(built)), at(place(where)) {}

  Variable variable;
  std::string at;
};

/// State of each kind: updated in place, through a spare buffer, in borrowed memory, and by default.
class State {
 public:
  State() { by_default_.set_default_update(by_default_ + 1); }

  Function function_of(const List<In>& inputs, const Variables& outputs, Location where = Location::current()) const {
    const Updates updates{{in_place_, in_place_ + by_default_},
                          {reversed_, reversed_[slice(none, none, -1)]},
                          {borrowed_, borrowed_ + 1}};
    return function(inputs, outputs, {.updates = updates, .name = "step"}, where);
  }

  void check_calls(int count) const {
    check_close(by_default_.get_value(), 1.0 + count);
    check_close(in_place_.get_value(), Tensor::full({100}, count * (count + 1) / 2.0));
    check_close(reversed_.get_value(), count % 2 == 0 ? doubles({1, 2}) : doubles({2, 1}));
    check_close(memory_, Tensor::full({100}, 1.0 * count));
  }

 private:
  Tensor memory_ = Tensor::zeros({100});
  Shared in_place_ = shared(Tensor::zeros({100}));
  Shared reversed_ = shared(doubles({1, 2}));
  Shared borrowed_ = shared(memory_.view(), {.borrow = true});
  Shared by_default_ = shared(1.0);
};

TEST_CASE("Each kind of bad call throws its error and changes no shared variable") {
  IN_EVERY_MODE();
  const Variable x = input({DType::Float32, {unknown, 3}}, "x"), w = fvector("w");
  const Variable i = lvector("i"), divisor = lscalar("divisor");
  const Built product = dot(x, w).named("product");
  const Built picked = product.variable[i];
  const Built quotient = floor_div(i, divisor);
  const State state;
  const Function f = state.function_of({x, w, i, divisor}, {picked.variable, quotient.variable});
  const Tensor good_x = counting({2, 3}, DType::Float32), good_w = floats({1, 1, 1}), good_i = integers({1, -2});

  // Before any variant exists, then with the exact one, then with the free one.
  for (int calls = 0; calls < 3; ++calls) {
    CHECK_ERROR(f(good_x), TypeError, "errors_test.cpp:", "step: ", "4 arguments (x, w, i, divisor)", "got 1");
    CHECK_ERROR(f(good_x, good_w, good_i, 1, 1), TypeError, "4 arguments", "got 5");
    CHECK_ERROR(f(counting({2, 3}), good_w, good_i, 1), TypeError, "argument 1", "x (float32[?, 3])", "float64");
    CHECK_ERROR(f(good_x, good_x, good_i, 1), TypeError, "argument 2", "w (float32[?])", "[2, 3]", "rank");
    CHECK_ERROR(f(counting({3, 2}, DType::Float32), good_w, good_i, 1), ShapeError, "x (float32[?, 3])", "[3, 2]");
    CHECK_ERROR(f(good_x, floats({1, 1}), good_i, 1), ShapeError, product.at + "dot: ", "3 and 2", "x (float32[2, 3])",
                "w (float32[2])");
    CHECK_ERROR(f(good_x, good_w, integers({0, 2}), 1), IndexError, picked.at + "subtensor: ", "index 2", "extent 2",
                "product (float32[2])", "i (int64[2])");
    CHECK_ERROR(f(good_x, good_w, integers({-3, 0}), 1), IndexError, picked.at, "index -3");
    CHECK_ERROR(f(good_x, good_w, good_i, 0), ValueError, quotient.at + "floor_div: ", "division by zero",
                "i (int64[2])", "divisor (int64[])");
    state.check_calls(calls);
    check_close(f(counting({2 + calls, 3}, DType::Float32), good_w, integers({1, 0}), 1)[0], floats({12, 3}));
  }
  state.check_calls(3);
}

TEST_CASE("An update that fails keeps the others from landing") {
  IN_EVERY_MODE();
  const Shared first = shared(counting({100}), "first"), last = shared(counting({100}, DType::Int64), "last");
  const Variable n = lscalar("n");
  // The divisor is 0 only in the last element, and only once the other update has been computed.
  const Variable next = first + 1;
  const Function f = function({n}, {}, {.updates = {{first, next}, {last, last % cast(next - n, DType::Int64)}}});
  CHECK_ERROR(f(100), ValueError, "division by zero");
  check_close(first.get_value(), counting({100}));
  check_close(last.get_value(), counting({100}, DType::Int64));
}

TEST_CASE("An error in one element of a large tensor is found") {
  IN_EVERY_MODE();
  const Variable table = dvector("table"), i = lvector("i");
  const State state;
  const Function f = state.function_of({table, i}, {sum(table[i]), sum(inc_subtensor(table[i], 1)), sum(1 % i)});
  for (const std::int64_t position : {0, 77'777, 100'002}) {
    Tensor positions = Tensor::ones({100'003}, DType::Int64);
    positions.data<std::int64_t>()[position] = std::int64_t{1} << 40;
    CHECK_ERROR(f(counting({2}), positions), IndexError, "index 1099511627776");
    positions.data<std::int64_t>()[position] = 0;
    CHECK_ERROR(f(counting({2}), positions), ValueError, "division by zero");
  }
  state.check_calls(0);
}

TEST_CASE("Other values that an op has no answer for") {
  IN_EVERY_MODE();
  const Variable x = dvector("x"), n = lscalar("n"), huge = scalar("huge", DType::UInt64);
  CHECK_ERROR_HERE(pow(2, n).eval({{n, -1}}), ValueError, "pow", "negative power -1");
  CHECK_ERROR_HERE(max(x).eval({{x, doubles({})}}), ValueError, "max", "empty", "x (float64[0])");
  CHECK_ERROR_HERE(argmin(x).eval({{x, doubles({})}}), ValueError, "argmin", "empty");
  CHECK_ERROR_HERE(arange(0, 5, n).eval({{n, 0}}), ValueError, "arange", "step");
  CHECK_ERROR_HERE(arange(x[0]).eval({{x, doubles({not_a_number})}}), ValueError, "arange", "finite");
  CHECK_ERROR_HERE(zeros({n}).eval({{n, -1}}), ShapeError, "zeros", "-1");
  CHECK_ERROR_HERE(zeros({n, n}).eval({{n, std::int64_t{1} << 40}}), ShapeError, "zeros", "2^48");
  CHECK_ERROR_HERE(reshape(x, {n, -1}).eval({{x, counting({5})}, {n, 2}}), ShapeError, "reshape", "5 elements");
  CHECK_ERROR_HERE(reshape(x, {n, -1}).eval({{x, counting({5})}, {n, 0}}), ShapeError, "reshape", "5 elements");
  CHECK_ERROR_HERE(x[n].eval({{x, doubles({})}, {n, 0}}), IndexError, "x (float64[0])");
  CHECK_ERROR_HERE(x[huge].eval({{x, counting({5})}, {huge, ~std::uint64_t{0}}}), IndexError, "out of range");
}

TEST_CASE("Errors name the user's line after composition, differentiation and rewriting") {
  IN_EVERY_MODE();
  const Variable x = dvector("x"), y = dvector("y"), i = lvector("i");
  const Built rewritten = x + -y;
  const Built stabilised = y / (1 + exp(x));
  const Built composed = clip(x, y, 1);
  for (const Built& node : {rewritten, stabilised, composed}) {
    for (const Variable& output : {node.variable, grad(sum(node.variable), x)}) {
      CHECK_ERROR(function({x, y}, output)(counting({2}), counting({3})), ShapeError, node.at, "float64[2]",
                  "float64[3]");
    }
  }
  CHECK_ERROR(function({x, y}, rewritten.variable)(counting({2}), counting({3})), ShapeError, "add: ");

  const Built picked = x[i];
  const Function slope = function({x, i}, grad(sum(picked.variable), x));
  CHECK_ERROR(slope(counting({2}), integers({5})), IndexError, picked.at + "gradient of subtensor: ", "index 5");
}

TEST_CASE("An assertion stops a call that uses its value or its gradient, and changes nothing") {
  IN_EVERY_MODE();
  const Shared calls = shared(0.0, "calls");
  const Variable x = dvector("x");
  const Built checked = assert_that(x, x > 0, "x must be {positive}");
  for (const Variable& output : {checked.variable, grad(sum(checked.variable), x)}) {
    const Function f = function({x}, output, {.updates = {{calls, calls + 1}}});
    CHECK_ERROR(f(doubles({1, 0})), ValueError, checked.at, "x must be {positive}");
    CHECK(f(doubles({1, 1}))[0] == doubles({1, 1}));
  }
  CHECK(calls.get_value() == Tensor(2.0));
}

TEST_CASE("extents that would wrap round are refused") {
  IN_EVERY_MODE();
  const Variable n = lscalar("n"), x = dvector("x");
  const Variable none_of_many = zeros({0, n});
  const Function joined = function({n, x}, concatenate({sum(concatenate({none_of_many, none_of_many}, {1}), {0}), x}));
  CHECK_ERROR(joined(std::numeric_limits<std::int64_t>::max(), counting({10})), ShapeError, "2^48");
  CHECK_ERROR(function({n}, sum(zeros({0, n, n})))(1 << 30), ShapeError, "2^48");
  CHECK_ERROR(concatenate(Variables(std::vector(1 << 16, zeros({max_elements})))), ShapeError, "2^48");
}

TEST_CASE("a convolution whose margins are past the limit is refused") {
  constexpr int huge = std::numeric_limits<int>::max();
  const Variable x = dtensor4("x"), w = dtensor4("w");
  const Function f = function({x, w}, conv2d(x, w, {.stride = huge, .padding = huge}), {.mode = Mode::FastRun});
  CHECK_ERROR(f(counting({1, 1, 2, 2}), counting({1, 1, 1, 1})), ShapeError, "margins", "2^48");
}

TEST_CASE("a fraction is no count, and a huge id is not a negative one") {
  const Variable x = dvector("x");
  CHECK_ERROR_HERE(repeat(x, 1.5, {0}), TypeError, "integer");
  CHECK_ERROR_HERE(tile(x, {1.9}), TypeError, "integer");
  CHECK_ERROR_HERE(specify_shape(x, {-1.5}), TypeError, "integer");
  CHECK_ERROR(nn::one_hot(array({~std::uint64_t{0}}), 3).eval(), ValueError, "too large");
  CHECK_ERROR(exp(x).owner()->output(5), IndexError, "exp has 1 results");
}

TEST_CASE("messages speak of what the user wrote") {
  const Variable p = dvector("p"), x = dvector("x");
  CHECK_ERROR(jacobian(p[0] * x, p[0]), GradientError, "does not depend on p[0]", "written twice");
  CHECK_ERROR(RandomStreams(1).categorical(p).eval({{p, doubles({0, 0})}}), ValueError, "operands: p (float64[2])");
  CHECK_ERROR(sum(assert_that(p, p > 0, "negative") * x, {1}), ShapeError, "(p * x)");
}

TEST_CASE("An empty function is refused where it is given") {
  const Variable x = dvector("x");
  CHECK_ERROR_HERE(scan({.steps = 3}, {}), ValueError, "scan: the body is an empty function");
  CHECK_ERROR_HERE(map({}, x), ValueError, "map: the body is an empty function");
  CHECK_ERROR_HERE(foldl(nullptr, x, 0.0), ValueError, "foldl: the body is an empty function");
  CHECK_ERROR_HERE(foldr({}, x, 0.0), ValueError, "foldr: the body is an empty function");
  CHECK_ERROR_HERE(verify_grad({}, {Tensor(1.0)}), ValueError, "verify_grad: `build` is an empty function");
  using Activation = Variable(const Operand&);
  CHECK_ERROR_HERE(nn::Sequential{std::function<Activation>()}, ValueError, "a layer is an empty function");
  CHECK_ERROR_HERE(nn::Sequential{static_cast<Activation*>(nullptr)}, ValueError, "a layer is an empty function");
}

TEST_CASE("An error gives the very number at fault, at the ends of int64 too") {
  IN_EVERY_MODE();
  constexpr std::int64_t lowest = std::numeric_limits<std::int64_t>::min();
  const Variable x = dvector("x"), i = lvector("i");
  const Function gather = function({x, i}, x[i]), scatter = function({x, i}, inc_subtensor(x[i], 1));
  const Function power = function({i}, pow(2, i)), quotient = function({i}, floor_div(7, i));
  for (const std::int64_t bad : {lowest, lowest + 1, std::int64_t{-2}, std::int64_t{1}, -(lowest + 1)}) {
    const std::string number = " " + std::to_string(bad);
    CHECK_ERROR(gather(doubles({5}), integers({0, bad, -1})), IndexError, "index" + number + " is out of range");
    CHECK_ERROR(scatter(doubles({5}), integers({0, bad, -1})), IndexError, "index" + number + " is out of range");
  }
  for (const std::int64_t bad : {lowest, lowest + 1, std::int64_t{-1}})
    CHECK_ERROR(power(integers({0, bad})), ValueError, "power " + std::to_string(bad) + ";");
  CHECK_THROWS_WITH(function({x}, x[x > 9][0])(doubles({5})),
                    ContainsSubstring("index 0 ") || ContainsSubstring("empty"));
  CHECK_ERROR(quotient(integers({-1, 0})), ValueError, "a divisor is 0");
  CHECK_ERROR(function({x}, x[lowest])(doubles({5})), IndexError, "index -9223372036854775808 is");
}

}  // namespace
}  // namespace kroton::testing
