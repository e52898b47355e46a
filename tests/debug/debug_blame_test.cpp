// Debug mode names the rewrite or the kernel at fault, among others that are right.

#include <thread>

#include "debug/mismatch/reference_result.h"
#include "ops/elementwise/scalar_op.h"
#include "support/helpers.h"

namespace kroton::testing {
namespace {

/// Its generated code is wrong at 3 alone.
constexpr ScalarOp twice{
    .name = "twice",
    .value = [](Scalar x) { return select(x == 3, x + 4, x + x); },
    .reference = [](double x) { return 2 * x; },
};

// A routine's body is built last of all, and so sees what fusion has made of its argument.

constexpr codegen::Routine wrong_after_subtraction{
    "wary", [](std::span<const Scalar> x) { return x[0].opcode() == codegen::Opcode::Sub ? x[0] + 1 : x[0]; }, 1};
constexpr ScalarOp wary{
    .name = "wary",
    .value = [](Scalar x) { return call(wrong_after_subtraction, {x}); },
    .reference = [](double x) { return x; },
};

/// It reads an earlier element than it says. Among equal elements that does no harm, unless it works in place.
constexpr codegen::Routine from_earlier_element{
    "sly",
    [](std::span<const Scalar> x) {
      return x[0].pool().load(x[0].dtype(), x[0].buffer(), max(x[0].operand(0) - 256, 0)) + 1;
    },
    1};
constexpr ScalarOp sly{
    .name = "sly",
    .value = [](Scalar x) { return call(from_earlier_element, {x}); },
    .reference = [](double x) { return x + 1; },
};

/// The second holds only where its operand is not negative. The first may bring it about, and the third follow it.
List<RewriteRule> rules() {
  const Variable a = dscalar("a");
  return {RewriteRule("size", abs(a), sqrt(a * a)), RewriteRule("root of square", sqrt(a * a), a),
          RewriteRule("double angle", sin(a) * cos(a), sin(2 * a) / 2)};
}

TEST_CASE("Debug names the application of a rule that changed a result, with its line and both values") {
  const Variable x = dvector("x"), y = dvector("y");
  const Variable harmless = sqrt(y * y) + sin(y) * cos(y);
  const Variable wrong = sqrt(x * x);
  const Variable later = -(-(sin(wrong) * cos(wrong))) * 1 + apply(twice, {harmless});
  const Function f = function({x, y}, {harmless, later}, {.mode = Mode::Debug, .rewrites = rules()});
  CHECK_NOTHROW(f(doubles({1, 2}), doubles({1, 2})));
  CHECK_ERROR(f(doubles({1, -2}), doubles({1, 2})), MismatchError,
              place_of(wrong) + "sqrt: the rewrite \"root of square\" turns sqrt((x * x)) into x",
              "element 1 of it is -2 afterwards and 2 before", "element 1 of output 1");
}

TEST_CASE("Debug blames a wrong rule, and not the right one that made it apply") {
  const Variable x = dscalar("x");
  const Variable length = abs(x);
  CHECK_ERROR(function({x}, length, {.mode = Mode::Debug, .rewrites = rules()})(-3.0), MismatchError, place_of(length),
              "the rewrite \"root of square\"", "-3 afterwards and 3 before");
}

TEST_CASE("Debug names a rule in a loop's body, with the first step that it changes") {
  const Variable xs = dvector("xs");
  Variable wrong;
  const Variable total = foldl(
      [&](const Variable& so_far, const Variable& x) {
        wrong = sqrt(x * x);
        return sin(so_far) * cos(so_far) + wrong;
      },
      xs, constant(0.0));
  const Function f = function({xs}, total, {.mode = Mode::Debug, .rewrites = rules()});
  CHECK_NOTHROW(f(doubles({1, 2, 3, 4, 5})));
  CHECK_ERROR(f(doubles({1, 2, -3, 4, -5})), MismatchError,
              place_of(wrong) + "sqrt: at step 2: the rewrite \"root of square\"", "-3 afterwards and 3 before");
}

TEST_CASE("Debug names a rule that makes a call fail") {
  const Variable x = dscalar("x"), table = dvector("table");
  const Function f =
      function({x, table}, table[cast(sqrt(x * x), DType::Int64) - 2], {.mode = Mode::Debug, .rewrites = rules()});
  CHECK_ERROR(f(-2.0, doubles({1, 2})), MismatchError, "the rewrite \"root of square\"", "only native code fails");
}

TEST_CASE("Debug names the kernel and the op that changed a result, with its line and both values") {
  const Variable m = dmatrix("m"), v = dvector("v");
  const Variable harmless = apply(twice, {sqrt(v * v)});
  const Variable wrong = apply(twice, {dot(m, harmless) + 1});
  const Variable later = cumsum(tanh(wrong / 10) * 1);
  const Function f = function({m, v}, later, {.mode = Mode::Debug, .rewrites = rules()});
  const Tensor matrix = doubles({0, 0, 1, 0, 0, 1}).reshape({3, 2});
  CHECK_NOTHROW(f(matrix, doubles({2, 4})));

  // The last kernel that the tree lists before it mentions the op is the one that computes it.
  const std::string tree = debugprint(f);
  const std::size_t heading = tree.rfind("\nkernel ", tree.rfind(" twice")) + 1;
  const std::string kernel = tree.substr(heading, tree.find(':', heading) - heading);
  REQUIRE(kernel != "kernel 0");
  CHECK_ERROR(f(matrix, doubles({1, 4})), MismatchError, place_of(wrong) + "twice: " + kernel + " (",
              "gets twice wrong", "element 1 of", "7 in native code and 6 in the reference");
}

TEST_CASE("Debug names a kernel in a loop's body, with the step") {
  const Variable start = dscalar("start");
  Variable wrong;
  const ScanResults loop = scan({.states = {start, start}, .steps = 6}, [&](const ScanStep& step) {
    wrong = apply(twice, {step.states[0]});
    return StepResults{.next = {step.states[0] + 1, step.states[1] + exp(wrong / 10)}};
  });
  const Function f = function({start}, loop.last[1], {.mode = Mode::Debug});
  CHECK_NOTHROW(f(0.5));
  CHECK_ERROR(f(-1.0), MismatchError, place_of(wrong) + "twice: at step 4: kernel ",
              "7 in native code and 6 in the reference");
}

TEST_CASE("Debug names a kernel whose ops are right alone and wrong together") {
  const Variable x = dvector("x"), y = dvector("y");
  const Variable wrong = apply(wary, {x - y});
  CHECK_ERROR(function({x, y}, exp(wrong), {.mode = Mode::Debug})(doubles({5, 6}), doubles({1, 2})), MismatchError,
              place_of(wrong) + "wary: kernel 0 (map [2]) gets wary wrong once it is fused",
              "5 in native code and 4 in the reference");
}

TEST_CASE("Debug names the pass if each kernel is right alone") {
  const Shared w = shared(Tensor::zeros({1000}, DType::Float64), "w");
  CHECK_ERROR(function({}, {}, {.updates = {{w, apply(sly, {w})}}, .mode = Mode::Debug})(), MismatchError,
              "without the rewrite \"in-place memory\"", "the update of w");
}

TEST_CASE("Debug gives up a search that takes too long, and still reports the difference") {
  // Its first evaluation makes the standard, and its second is part of the search.
  static int evaluations = 0;
  static constexpr ScalarOp slow{
      .name = "slow",
      .value = [](Scalar x) { return x + 1; },
      .reference =
          [](double x) {
            if (++evaluations == 2) std::this_thread::sleep_for(ReferenceResult::time_to_search);
            return x + 1;
          },
  };
  const Variable x = dscalar("x");
  CHECK_ERROR(function({x}, apply(twice, {apply(slow, {x})}), {.mode = Mode::Debug})(2.0), MismatchError,
              "no culprit was found in 20 s", "7 in native code and 6 in the reference");
}

TEST_CASE("Debug passes over right ops of every kind, in a loop's gradient too, on its way to the wrong one") {
  const Variable m = dmatrix("m"), h = dvector("h");
  const Variable last = foldl(
      [&](const Variable& state, const Variable& row) {
        return ifelse(row[0] > 1, tanh(dot(m, state) / 50),
                      softmax(concatenate({row[slice(1, none)], state[slice(0, 1)]})));
      },
      m, h);
  const Variable slope = grad(sum(sort(last) * h), m);
  const Variable wrong = apply(wary, {slope - 1});
  CHECK_ERROR(function({m, h}, wrong, {.mode = Mode::Debug})(counting({3, 3}), doubles({1, -1, 2})), MismatchError,
              place_of(wrong), "gets wary wrong");
}

TEST_CASE("Rounding that a right rule or a chaotic loop magnifies is neither an alarm nor the culprit") {
  const Variable x = dvector("x"), y = dscalar("y");
  const Variable cancelled = (sin(x) * cos(x) - tan(x) * square(cos(x))) * 1e16;
  const Variable chaos = scan({.states = {x}, .steps = 200}, [](const ScanStep& step) {
                           return StepResults{.next = 8 * (sin(step.states[0]) * cos(step.states[0]))};
                         }).last[0];
  const Variable wrong = apply(twice, {y});
  const auto made_in = [&](Mode mode) {
    return function({x, y}, {cancelled, chaos, wrong}, {.mode = mode, .rewrites = rules()});
  };
  const Tensor values = doubles({0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8});
  const Outputs reference = function({x}, {cancelled, chaos}, {.mode = Mode::FastCompile})(values);
  const Outputs checked = made_in(Mode::Debug)(values, 1.0);
  REQUIRE(checked[0] != reference[0]);
  REQUIRE(checked[1] != reference[1]);
  CHECK_ERROR(made_in(Mode::Debug)(values, 3.0), MismatchError, place_of(wrong), "gets twice wrong", "output 2");
}

}  // namespace
}  // namespace kroton::testing
