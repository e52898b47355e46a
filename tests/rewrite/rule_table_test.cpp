// Every rule in the tables against the graph that it replaces. A rule made of two graphs is its own example; one that
// is a function fails here until `examples_of` has one for it.

#include <map>
#include <sstream>

#include "graph/leaves.h"
#include "graph/traversal.h"
#include "ops/elementwise/scalar_op.h"
#include "rewrite/rules.h"
#include "support/helpers.h"

namespace kroton::testing {
namespace {

/// For the limit of a formula at infinity. Its exponential, and that squared, are still finite in float64.
constexpr double far = 300;

/// A matrix with a row for each pair of edge values, with `huge` in the place of infinity.
Tensor edge_pairs(DType dtype, double huge) {
  const std::vector<double> edges{0.0, -0.0, 0.5, -0.5, 1, -1, 3, -3, huge, -huge, not_a_number};
  std::vector<double> pairs;
  for (const double first : edges) {
    for (const double second : edges) pairs.insert(pairs.end(), {first, second});
  }
  return array(pairs).reshape({-1, 2}).astype(dtype);
}

/// The pattern on the columns of `pairs`, one for each of its inputs.
Variable on_columns(const Variable& pattern, const Variable& pairs) {
  VariableMap<Variable> copies;
  int column = 0;
  for (const Variable& variable : post_order({&pattern, 1})) {
    if (is_input(variable)) {
      copies[variable] = pairs(slice(), column++);
    } else if (const Tensor* value = constant_value(variable)) {
      copies[variable] = value->item<double>();
    } else {
      std::vector<Variable> operands;
      for (const Variable& operand : variable.node().inputs()) operands.push_back(copies.at(operand));
      copies[variable] = apply(*scalar_op_of(variable.node()), operands);
    }
  }
  return copies.at(pattern);
}

/// Graphs of the matrix `m` whose last node the rule must replace.
Variables examples_of(const Rule& rule, const Variable& m) {
  const Variable total = sum(exp(m), {.axis = 1, .keepdims = true});
  const Variable whole = cast(clip(m(slice(), slice(1, 2)), -3, 3), DType::Int8);
  const Variable slope = grad(sum(pow(m, whole)), m).node().inputs()[0].node().inputs()[1];
  const auto multiply = [](const ScanStep& at) { return StepResults{.next = at.states[0] * at.slices[0]}; };
  const Variable running_products =
      scan({.sequences = {transpose(m)}, .states = {ones_like(m(slice(), 0))}}, multiply).states[0];
  const Variable regular = abs(clip(reshape(m, {-1, 1, 1}), -1e9, 1e9)) + 1;
  std::map<std::string, Variables> examples{
      {"inverse in a product", {matmul(inv(regular), reshape(m, {-1, 1, 1}))}},
      {"solve of a triangle", {solve(tril(regular), reshape(m, {-1, 1, 1})).node().inputs()[0]}},
      {"pivots of a triangle", {det(tril(reshape(m, {-1, 1, 1}))).node().inputs()[1]}},
      {"softmax", {exp(m) / total, exp(m) / expand_dims(sum(exp(m), {.axis = 1}), 1)}},
      {"log of sum of exp", {log(total), log(sum(exp(m), {.axis = 1}))}},
      {"log of mean of exp", {log(mean(exp(m), {.axis = 1}))}},
      {"log of softmax", {log(softmax(m))}},
      {"log1p of sum of exp", {log1p(total)}},
      {"one minus softmax", {1 - softmax(m)}},
      {"log1mexp of log softmax", {log1mexp(log_softmax(clip(m, -10, 10)))}},
      {"log1p of a negation", {log1p(-softmax(m / 4)), log1p(0 - sigmoid(m / 4)), log1p(-transpose(exp(m)))}},
      {"log of det", {log(det(reshape(m, {-1, 1, 1}))), log(abs(det(reshape(m, {-1, 1, 1}))))}},
      // At 3 these formulas have lost too many digits to be compared with anything.
      {"log1p of erf", {log1p(erf(m / 4))}},
      {"log1p of minus erf", {log1p(-erf(m / 4))}},
      {"log of one minus erf", {log1p(0 - erf(m / 4))}},
      {"log1p of tanh", {log1p(tanh(m / 4))}},
      {"log1p of minus tanh", {log1p(-tanh(m / 4))}},
      {"log of one minus tanh", {log1p(0 - tanh(m / 4))}},
      {"log of one minus square of tanh", {log1p(0 - square(tanh(m / 4)))}},
      {"log of one minus power of tanh", {log1p(0 - pow(tanh(m / 4), 2))}},
      // A negative quotient that underflows has the logarithm -inf, where the true one is NaN.
      {"log of scaled logistic", {log(scaled_logistic(m(slice(), 0), clip(m(slice(), 1), -infinity, 3)))}},
      {"log of added exps", {log(exp(m) + exp(m(slice(), slice(0, 1))) + exp(m / 2)), log(exp(m) + 1 + exp(m / 2))}},
      {"log1p of added exps", {log1p(exp(m) + exp(m(slice(), slice(0, 1))))}},
      {"log1p before moving", {log1p(transpose(exp(m)))}},
      {"log before moving", {log(flatten(sigmoid(m))), log(softmax(m)(slice(), 0)), log(transpose(1 + m))}},
      {"complement before moving", {1 - transpose(sigmoid(m)), 1 - exp(m)(slice(), 1)}},
      {"last of states", {running_products[-1], running_products(-1, 1)}},
      {"constant power", {pow(m, 0), pow(m, 0.5), pow(m, 1), pow(m, 2), pow(m, 7), pow(m, -1), pow(m, -2), pow(m, -3)}},
      {"whole power", {pow(m, whole), pow(m, 40 * whole)}},
      {"scaled whole power", {slope}},
      {"exact reciprocal", {m / 4, m / -0.5}},
  };
  return rule.pattern.defined() && !examples.contains(rule.name) ? on_columns(rule.pattern, m) : examples[rule.name];
}

std::vector<double> computed(const Variable& graph, const Variable& m, double huge, Mode mode) {
  const Function f = function({m}, graph, {.mode = mode, .disable_rewrites = {"all"}});
  const Outputs outputs = f(edge_pairs(m.dtype(), huge));
  return outputs[0].to_vector<double>();
}

/// The same up to rounding, and with one sign if both are 0.
bool agrees(double got, double want, DType dtype) {
  if (std::isnan(want)) return std::isnan(got);
  if (want == 0 || std::isinf(want)) return got == want && std::signbit(got) == std::signbit(want);
  // A formula that takes the logarithm of a number near 1, or subtracts 1, has the rounding errors of 1, and
  // 1 - sigmoid(3) magnifies them.
  const double epsilon = dtype == DType::Float32 ? 0x1p-23 : 0x1p-52;
  return std::abs(got - want) <= 8 * epsilon * std::max(std::abs(want), 1.0);
}

/// Each element in which `after` is not what `before` was. A stable form may give the limit in place of a NaN that an
/// infinite argument caused.
std::string differences(const Variable& before, const Variable& after, const Variable& m,
                        const std::vector<double>& limits) {
  const std::vector<double> want = computed(before, m, infinity, Mode::FastCompile);
  std::ostringstream text;
  for (const Mode mode : {Mode::FastCompile, Mode::FastRun}) {
    const std::vector<double> got = computed(after, m, infinity, mode);
    REQUIRE(got.size() == want.size());
    for (std::size_t i = 0; i < got.size(); ++i) {
      const bool is_limit = !limits.empty() && std::isnan(want[i]) && std::abs(got[i] - limits[i]) < 1e-12;
      if (is_limit || agrees(got[i], want[i], m.dtype())) continue;
      text << name_of(mode) << " element " << i << ": " << got[i] << " for " << want[i] << "\n";
    }
  }
  return text.str();
}

/// Empty if the rule passes.
std::string faults_of(const Rule& rule, DType dtype, bool stabilizes) {
  const Variable m = matrix("m", dtype), wide = dmatrix("wide");
  const Variables examples = examples_of(rule, m);
  if (examples.empty()) return "it has no example";
  std::string faults;
  for (std::size_t i = 0; i < examples.size(); ++i) {
    const RewriteControl control;
    Matcher matcher(control);
    const Variable after = RuleSet{rule}.apply(examples[i], matcher);
    if (!after.defined()) return "it does not apply to " + pp(examples[i]);
    const auto limits =
        stabilizes ? computed(examples_of(rule, wide)[i], wide, far, Mode::FastCompile) : std::vector<double>();
    if (const std::string found = differences(examples[i], after, m, limits); !found.empty())
      faults += pp(examples[i]) + " as " + pp(after) + "\n" + found;
  }
  return faults;
}

TEST_CASE("Every rule agrees with the graph that it replaces, on zeros, negatives, infinities and NaN") {
  const DType dtype = GENERATE(DType::Float32, DType::Float64);
  for (const RuleSet* table : rule_tables()) {
    for (const Rule& rule : table->rules()) {
      INFO(rule.name << " in " << dtype);
      CHECK(faults_of(rule, dtype, table == &stabilizing_rules()) == "");
    }
  }
}

TEST_CASE("That test catches rules that are wrong at just one edge, and rules without an example") {
  const Variable x = dscalar("x");
  const bool stabilizes = GENERATE(false, true);
  const auto faults = [&](const Rule& rule) { return faults_of(rule, DType::Float64, stabilizes); };
  CHECK_THAT(faults({"at minus zero", x + 0, x}), ContainsSubstring(": -0 for 0"));
  CHECK_THAT(faults({"at negatives", square(sqrt(x)), abs(x)}), ContainsSubstring("3 for"));
  CHECK_THAT(faults({"at NaN", maximum(x, -infinity), select(isnan(x), 0, x)}), ContainsSubstring("0 for nan"));
  CHECK_THAT(faults({"at infinity", x * 2, x * 3 - x}), ContainsSubstring("for inf"));
  CHECK(faults({"new", "exp", [](const Apply&, Matcher&) { return Variable(); }}) == "it has no example");
}

}  // namespace
}  // namespace kroton::testing
