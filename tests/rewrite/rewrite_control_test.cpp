// Tracing rewrites, switching them off, and adding a user's own.

#include <set>

#include "support/helpers.h"

namespace kroton::testing {
namespace {

using V = const Variable&;

TEST_CASE("Rewrites have distinct names, and an unknown one is an error that lists them") {
  const std::vector<std::string> names = rewrite_names();
  CHECK(std::set(names.begin(), names.end()).size() == names.size());
  const Variable x = dvector("x");
  CHECK_ERROR_HERE(function({x}, x, {.disable_rewrites = {"fuson"}}), ValueError, "'fuson'", "fusion", "merging",
                   "constant folding", "log of one plus", "times one", "grouping by rows", "in-place memory");
  CHECK_ERROR_HERE(function({x}, x, {.trace_rewrites = {"nothing"}}), ValueError, "'nothing'", "fusion");
  const ScopedConfig flags("disable_rewrites=fusion:typo");
  CHECK_ERROR_HERE(function({x}, x), ValueError, "'typo'", "fusion");
}

TEST_CASE("Each rewrite can be switched off without changing an ordinary result") {
  const Variable m = dmatrix("m");
  const Tensor values = counting({64, 70});
  const auto run = [&](const std::vector<std::string>& disabled) {
    const Shared w = shared(Tensor::ones({70}), "w");
    const Variable scores = softmax(m / 4096 * w) * exp(constant(0.5));
    const Variable cost = sum(log(1 + pow(scores * 70, 2)) * 1) + sum(inc_subtensor(w[slice(0, 2)], 1));
    const Function step =
        function({m}, cost, {.updates = {{w, w - 1e-3 * grad(cost, w)}}, .disable_rewrites = disabled});
    step(values);
    return step(values)[0].item<double>();
  };
  const std::string name = GENERATE(as<std::string>(), "all", "merging", "constant folding", "fusion", "constant power",
                                    "grouping by rows", "in-place memory", "log of one plus");
  INFO(name);
  static const double usual = run({});
  CHECK_THAT(run({name}), WithinRel(usual, 1e-12));
}

TEST_CASE("What is switched off does not happen") {
  const Variable x = dvector("x"), once = tanh(x);
  const auto without = [&](const std::string& name, const Variable& output) {
    Function f = function({x}, output, {.disable_rewrites = {name}});
    f(counting({100}));
    return f;
  };
  CHECK(mentions(without("Times_One", x * 1), "mul"));
  CHECK_FALSE(mentions(without("minus zero", x * 1), "mul"));
  CHECK(mentions(without("constant folding", x + exp(constant(2.0))), "exp"));
  CHECK(debugprint(without("merging", tanh(x) * tanh(x))) != debugprint(without("merging", once * once)));
  const Variable chain = sum(exp(sin(x)));
  CHECK(without("grouping by rows", chain).stats().kernels == 1);
  CHECK_THAT(debugprint(without("fusion", chain)), ContainsSubstring("by rows: map [100]; map [100]; reduce"));
  CHECK_THAT(debugprint(without("all", chain)), ContainsSubstring("kernel 2: reduce"));

  const Shared w = shared(Tensor::ones({100}), "w");
  const Updates updates{{w, w * 2}};
  CHECK_THAT(debugprint(function({}, {}, {.updates = updates})), ContainsSubstring(", in place"));
  CHECK_THAT(debugprint(function({}, {}, {.updates = updates, .disable_rewrites = {"in-place memory"}})),
             ContainsSubstring("not in place"));
}

TEST_CASE("A function's options leave a gradient stable, and config() reaches grad too") {
  IN_EVERY_MODE();
  const Variable x = dscalar("x"), cost = log(exp(x));
  const Outputs own = function({x}, {cost, grad(cost, x)}, {.disable_rewrites = {"log of exp"}})(1000);
  check_close(own[0], infinity);
  check_close(own[1], 1.0);

  const ScopedConfig flags("disable_rewrites = fusion : LOG_OF_EXP");
  check_values({{x, 1000.0}}, {{cost, infinity}, {grad(cost, x), not_a_number}, {log(flatten(exp(x)))[0], infinity}});
}

TEST_CASE("A trace gives the rewrite, the user's line, and the variable before and after") {
  const Variable x = dvector("x"), m = dmatrix("m");
  const auto [y, where] = std::pair(-(-x) * 1, Location::current());
  const Variable output = y;
  CHECK(printed_by([&] { function({x}, output, {.trace_rewrites = {"double negation"}}); }) ==
        "[double negation] " + place(where) + "neg: (-(-x)) -> x\n");
  CHECK(printed_by([&] { function({x}, output); }).empty());

  const std::string everything = printed_by([&] {
    config().set_flags("trace_rewrites=all");
    function({m}, softmax(m) * exp(constant(1.0)) + tanh(m) * tanh(m))(counting({2, 3}));
  });
  for (const char* name :
       {"[merging] ", "[constant folding] ", "[fusion] ", "[grouping by rows] ", "[in-place memory] "})
    CHECK_THAT(everything, ContainsSubstring(name));

  const auto rows_trace = [&](const std::vector<std::string>& disabled) {
    return printed_by([&] {
      function({m}, softmax(m), {.disable_rewrites = disabled, .trace_rewrites = {"grouping by rows"}})
          .compile({{2000, 100}});
    });
  };
  CHECK_THAT(rows_trace({}), ContainsSubstring("(3 grouped"));
  CHECK_THAT(rows_trace({}), ContainsSubstring("\n  tile rows in one nest:\n    reduce i0 < 2000 over i1 < 100:"));
  CHECK(rows_trace({"grouping by rows"}).empty());
  // A pass that always runs can be traced, and cannot be switched off.
  CHECK_THAT(printed_by([&] { function({m}, -m, {.trace_rewrites = {"memory plan"}})(counting({2, 3})); }),
             ContainsSubstring("m: float64[6] at table[0]"));
  CHECK_ERROR(function({m}, -m, {.disable_rewrites = {"memory plan"}}), ValueError, "unknown rewrite");
}

TEST_CASE("A user's rule from two graphs applies to any float dtype and rank, in its own function alone") {
  IN_EVERY_MODE();
  const Variable a = dscalar("a"), m = fmatrix("m");
  const RewriteRule double_angle("double angle", 0.1 * (sin(a) * cos(a)), sin(2 * a) * (0.1 / sqrt(4.0)));
  const Variable y = cos(m) * sin(m) * 0.1;
  const Function f = function({m}, y, {.rewrites = {double_angle}});
  CHECK_FALSE(mentions(f, "cos"));
  check_close(f(floats({0.5}).reshape({1, 1}))[0], floats({0.05 * std::sin(1.0)}).reshape({1, 1}));
  CHECK(mentions(function({m}, y), "cos"));
  CHECK(mentions(function({m}, y, {.rewrites = {double_angle}, .disable_rewrites = {"double angle"}}), "cos"));
  CHECK_THAT(printed_by([&] { function({m}, y, {.rewrites = {double_angle}, .trace_rewrites = {"double angle"}}); }),
             StartsWith("[double angle] "));

  const RewriteRule rectify("rectify", (a > 0) * a, relu(a));
  CHECK(mentions(function({m}, m * (m > 0), {.rewrites = {rectify}}), "relu"));
}

TEST_CASE("A user's rule may be a function of a node, and may look for or make a user's op") {
  IN_EVERY_MODE();
  const Variable a = dscalar("a"), v = fvector("v");
  const RewriteRule negation_out("negation out of a sum", "sum", [](const Apply& node) {
    const Apply* inner = node.inputs()[0].owner();
    if (inner == nullptr || inner->op().name() != "neg") return Variable();
    return -node.with_inputs(inner->inputs())->output();
  });
  const Function f = function({v}, -sum(-v), {.rewrites = {negation_out}});
  check_close(f(floats({1, 2}))[0], 3.F);
  CHECK(mentions(f, "neg") == (config().mode == Mode::FastCompile));

  const ElementwiseOp cube({"cube", [](V x) { return x * x * x; }}), namesake({"cube", [](V x) { return x; }});
  const ElementwiseOp ninth({"ninth", [](V x) { return pow(x, 9); }});
  const FunctionOptions options{.rewrites = {{"cube of cube", cube(cube(a)), ninth(a)}}};
  CHECK(mentions(function({v}, cube(cube(v)), options), "'ninth'"));
  check_close(function({v}, cube(cube(v)), options)(floats({2}))[0], floats({512}));
  check_close(function({v}, cube(namesake(v)), options)(floats({2}))[0], floats({8}));
}

TEST_CASE("Debug mode checks a user's rule against the graph as it was written") {
  const Variable a = dscalar("a");
  const FunctionOptions options{.mode = Mode::Debug, .rewrites = {{"wrong", sin(a), cos(a)}}};
  CHECK_ERROR(function({a}, sin(a), options)(0.25), MismatchError, "output 0");
}

TEST_CASE("A user's rule that loops, changes a type or brings in a variable is an error that names it") {
  IN_EVERY_MODE();
  const Variable a = dscalar("a"), b = dscalar("b"), v = dvector("v"), fixed = input({DType::Float64, {3}}, "fixed");
  const auto with = [&](const RewriteRule& rule) { return function({v}, exp(v) + v, {.rewrites = {rule}}); };
  CHECK_ERROR(with({"swap", a + b, b + a}), GraphError, "\"swap\"", "never comes to an end");
  CHECK_ERROR(with({"grow", exp(a), exp(a / 2) * exp(a * 0.5)}), GraphError, "\"grow\"", "never comes to an end");
  CHECK_ERROR(with({"wrap", "exp", [](const Apply& node) { return node.output() * 1; }}), GraphError, "\"wrap\"");
  CHECK_ERROR(with({"narrow", "exp", [](const Apply& node) { return cast(node.inputs()[0], DType::Float32); }}),
              TypeError, "\"narrow\"", "float64[?]", "float32[?]");
  CHECK_ERROR(with({"total", "exp", [](const Apply& node) { return sum(node.inputs()[0]); }}), TypeError, "\"total\"");
  CHECK_ERROR(with({"foreign", "exp", [&](const Apply& node) { return node.inputs()[0] * b; }}), GraphError,
              "\"foreign\"", "b (float64[])");
  const RewriteRule shorten("shorten", "exp", [](const Apply& node) { return node.inputs()[0][slice(0, 2)]; });
  CHECK_ERROR(function({fixed}, exp(fixed), {.rewrites = {shorten}}), TypeError, "\"shorten\"", "float64[2]");
  check_close(with({"idle", "exp", [](const Apply& node) { return node.output(); }})(doubles({0}))[0], doubles({1}));
}

TEST_CASE("Graphs that cannot make a rule are refused") {
  const Variable a = dscalar("a"), b = dscalar("b"), v = dvector("v");
  CHECK_ERROR_HERE(RewriteRule("r", a, a + 1), ValueError, "no op to look for");
  CHECK_ERROR_HERE(RewriteRule("r", a * b, -a), GraphError, "drops b");
  CHECK_ERROR_HERE(RewriteRule("r", -a, a * b), GraphError, "uses b");
  CHECK_ERROR_HERE(RewriteRule("r", -a, a > 0), TypeError, "one float dtype");
  CHECK_ERROR_HERE(RewriteRule("r", sum(-v), -sum(v)), TypeError, "not an elementwise op");
  CHECK_ERROR_HERE(RewriteRule("", -a, 0 - a), ValueError, "name");
  CHECK_ERROR_HERE(RewriteRule("r", "exp", RewriteRule::Replace()), ValueError, "empty");
}

}  // namespace
}  // namespace kroton::testing
