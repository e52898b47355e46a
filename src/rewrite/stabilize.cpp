// The table of stabilising rules. Each replaces a formula that would overflow, underflow or cancel with a form that
// gives the true value. Every mode applies them, and `grad` differentiates the stable forms.

#include <kroton/elementwise.h>
#include <kroton/indexing.h>
#include <kroton/inputs.h>
#include <kroton/linalg.h>
#include <kroton/special.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <memory>
#include <numbers>
#include <ranges>
#include <utility>

#include "graph/leaves.h"
#include "graph/shared/lock_set.h"
#include "ops/control/loop.h"
#include "ops/core/axes.h"
#include "ops/core/primitive.h"
#include "ops/core/unique_op.h"
#include "ops/elementwise/scalar_op.h"
#include "ops/elementwise/transcendental.h"
#include "ops/index/subtensor.h"
#include "ops/reduce/reduce.h"
#include "ops/reduce/statistics.h"
#include "rewrite/rules.h"

namespace kroton {
namespace {

/// sum(exp(exponent), options)
struct SumOfExponentials {
  Variable exponent;
  ReduceOptions options;
};

std::optional<SumOfExponentials> as_sum_of_exponentials(const Variable& total, Matcher& matcher) {
  const Apply* sum = matcher.open(total, "sum");
  const Apply* exp = sum != nullptr ? matcher.open(sum->inputs()[0], "exp") : nullptr;
  if (exp == nullptr) return std::nullopt;
  return SumOfExponentials{exp->inputs()[0], as_sum(*sum).value()};
}

/// Whether `move` puts back the axes that a sum dropped, by `dimshuffle` or by `newaxis`.
bool restores_axes(const Apply& move, const SumOfExponentials& total) {
  std::vector<int> pattern = all_axes(move.inputs()[0].ndim());
  std::vector<Index> items(pattern.size(), slice());
  for (const int axis : total.options.axis.listed().value()) {
    pattern.insert(pattern.begin() + axis, 'x');
    items.insert(items.begin() + axis, newaxis);
  }
  const bool shuffles = is_op(move, "dimshuffle");
  const Variable restored = shuffles ? dimshuffle(move.inputs()[0], pattern) : subtensor(move.inputs()[0], items);
  return key_of(restored.node().op()) == key_of(move.op());
}

/// Matches a sum of exponentials that broadcasts along exactly the axes that were summed.
std::optional<SumOfExponentials> as_normalizer(const Variable& divisor, Matcher& matcher) {
  const Apply* move = matcher.open(divisor, "dimshuffle");
  if (move == nullptr) move = matcher.open(divisor, "subtensor");
  auto total = as_sum_of_exponentials(move != nullptr ? move->inputs()[0] : divisor, matcher);
  if (!total) return std::nullopt;
  if (move != nullptr) return !total->options.keepdims && restores_axes(*move, *total) ? total : std::nullopt;
  const std::vector<int>& axes = total->options.axis.listed().value();
  const bool only_leading_axes = axes.back() == std::ssize(axes) - 1;
  return total->options.keepdims || only_leading_axes ? total : std::nullopt;
}

/// exp(x) / sum(exp(x))
std::optional<SumOfExponentials> as_softmax(const Apply& quotient, Matcher& matcher) {
  const Apply* exp = matcher.open(quotient.inputs()[0], "exp");
  auto total = exp != nullptr ? as_normalizer(quotient.inputs()[1], matcher) : std::nullopt;
  return total && matcher.same(exp->inputs()[0], total->exponent) ? total : std::nullopt;
}

/// Whether the maximum has been subtracted already, as it has in the stable forms.
bool is_shifted(const Variable& exponent) {
  const Apply& node = exponent.node();
  return is_op(node, "sub") && is_exponent_shift(node.inputs()[1].node());
}

Variable log_of_sum_of_exponentials(const Apply& log, Matcher& matcher) {
  const auto total = as_sum_of_exponentials(log.inputs()[0], matcher);
  return total && !is_shifted(total->exponent) ? logsumexp(total->exponent, total->options) : Variable();
}

Variable log1p_of_sum_of_exponentials(const Apply& node, Matcher& matcher) {
  const Variable total = log_of_sum_of_exponentials(node, matcher);
  return total.defined() ? softplus(total) : Variable();
}

/// A mean's first operand is a sum and its last a count, whether `mean` built it or the user divided.
Variable log_of_mean_of_exponentials(const Apply& log_node, Matcher& matcher) {
  const Apply* mean = matcher.open(log_node.inputs()[0], "mean_of_sums");
  if (mean == nullptr) mean = matcher.open(log_node.inputs()[0], "div");
  const Apply* count = mean != nullptr ? matcher.open(mean->inputs().back(), "cast") : nullptr;
  if (count == nullptr || count->inputs()[0].type() != Type{DType::Int64}) return {};
  const Variable total = log_of_sum_of_exponentials(log(mean->inputs()[0]).node(), matcher);
  if (!total.defined()) return {};
  Variable difference = total - log(mean->inputs().back());
  if (is_op(*mean, "div")) return difference;
  // Near 0 that difference cancels.
  const auto [exponent, options] = as_sum_of_exponentials(mean->inputs()[0], matcher).value();
  const Variable near_zero = log1p(kroton::mean(expm1(exponent), options)) + 0;
  return straight_through(select(abs(difference) < 0.5, near_zero, difference), difference);
}

/// The logarithm of three or more added terms. All terms are exponentials, except that one may be the number 1. log1p
/// counts as adding that 1.
Variable log_of_added_exponentials(const Apply& node, Matcher& matcher) {
  constexpr int max_additions = 32;
  bool adds_one = is_op(node, "log1p");
  int additions = 0;
  Variable total;
  for (std::vector<Variable> terms = node.inputs(); !terms.empty();) {
    const Variable term = terms.back();
    terms.pop_back();
    if (const Apply* add = matcher.open(term, "add")) {
      if (additions == max_additions) return {};
      ++additions;
      terms.insert(terms.end(), add->inputs().rbegin(), add->inputs().rend());
    } else if (const Apply* exp = matcher.open(term, "exp")) {
      total = total.defined() ? logaddexp(total, exp->inputs()[0]) : exp->inputs()[0];
    } else {
      if (matcher.number(term) != 1 || adds_one) return {};
      adds_one = true;
    }
  }
  if (additions < (is_op(node, "log1p") ? 1 : 2)) return {};
  return adds_one ? softplus(total) : total;
}

Variable unshifted_softmax(const Apply& quotient, Matcher& matcher) {
  const auto total = as_softmax(quotient, matcher);
  return total && !is_shifted(total->exponent) ? softmax_over(total->exponent, total->options.axis) : Variable();
}

/// The logarithm of `p` if that is a softmax, and otherwise undefined.
Variable log_if_softmax(const Variable& p, Matcher& matcher) {
  const Apply* quotient = matcher.open(p, "div");
  const auto total = quotient != nullptr ? as_softmax(*quotient, matcher) : std::nullopt;
  if (!total) return {};
  const Variable& exponent = total->exponent;
  return log_softmax_over(is_shifted(exponent) ? exponent.node().inputs()[0] : exponent, total->options.axis);
}

Variable log_of_softmax(const Apply& node, Matcher& matcher) { return log_if_softmax(node.inputs()[0], matcher); }

bool is_complement(const Apply& difference, Matcher& matcher) {
  return is_float(difference.output().dtype()) && matcher.number(difference.inputs()[0]) == 1;
}

Variable one_minus_softmax(const Apply& node, Matcher& matcher) {
  const Variable log_p = is_complement(node, matcher) ? log_if_softmax(node.inputs()[1], matcher) : Variable();
  return log_p.defined() ? 0 - expm1(log_p) : Variable();
}

/// If one class is likely, its 1 - p is computed as the sum of the other classes' probabilities. The logarithm of that
/// sum does not underflow.
Variable log1mexp_of_log_softmax(const Apply& node, Matcher& matcher) {
  const Variable& log_p = node.inputs()[0];
  const Apply* difference = matcher.open(log_p, "sub");
  const Apply* refined = difference != nullptr ? matcher.open(difference->inputs()[1], "straight_through") : nullptr;
  const Apply* log = refined != nullptr ? matcher.open(refined->inputs()[1], "log_of_total") : nullptr;
  const auto total = log != nullptr ? as_sum_of_exponentials(log->inputs()[0], matcher) : std::nullopt;
  if (!total || !matcher.same(difference->inputs()[0], total->exponent)) return {};
  // This means a probability above 0.6, which only one class can have.
  const Variable is_likely = log_p > -0.5;
  const Variable unlikely = select(is_likely, -HUGE_VAL, log_p);
  return select(is_likely, logsumexp(unlikely, total->options), log1mexp(unlikely));
}

/// log1p(-p) keeps its digits only for a small p. If 1 - p has a stable form, the logarithm of that form is accurate
/// for every p.
Variable log1p_of_negation(const Apply& node, Matcher& matcher) {
  const Apply* negation = matcher.open(node.inputs()[0], "neg");
  const bool keeps_minus_zero = negation != nullptr;
  if (negation == nullptr) {
    negation = matcher.open(node.inputs()[0], "sub");
    if (negation == nullptr || matcher.number(negation->inputs()[0]) != 0) return {};
  }
  const Variable complement = stabilizing_rules().apply(1 - negation->inputs().back(), matcher);
  if (!complement.defined()) return {};
  return keeps_minus_zero ? -(0 - log(complement)) : log(complement);
}

/// log(det(a)) and log(abs(det(a)))
Variable log_of_determinant(const Apply& node, Matcher& matcher) {
  const Apply* magnitude = matcher.open(node.inputs()[0], "abs");
  const Apply* determinant = matcher.open((magnitude != nullptr ? *magnitude : node).inputs()[0], "det");
  if (determinant == nullptr) return {};
  const Variable& a = determinant->inputs()[0];
  const auto [sign, logarithm] = slogdet(a);
  // At a singular matrix, the user's formula has slopes that are not finite, but the slopes of `slogdet` are an error.
  // The surrogate keeps the first behaviour.
  const Variable surrogate = where(sign == 0, NAN * sum(a, {.axis = {-2, -1}}), logarithm);
  return straight_through(magnitude != nullptr ? logarithm : logarithm + log(sign), surrogate);
}

bool keeps_values(const Apply& node) {
  if (node.inputs().empty()) return false;
  const bool widens = is_op(node, "cast") && node.inputs()[0].dtype() == DType::Float32;
  return widens || primitive_of(node).only_moves_elements();
}

/// Rewrites f(p[i]) as f(p)[i] if f(p) has a stable form. It looks through reshapes and widening casts in the same way.
Variable before_moving(Variable source, Variable (*f)(const Operand&), Matcher& matcher) {
  constexpr std::size_t max_moves = 8;
  std::vector<const Apply*> moves;
  for (const Apply* node = matcher.open(source); node != nullptr && keeps_values(*node); node = matcher.open(source)) {
    if (moves.size() == max_moves) return {};
    moves.push_back(node);
    source = node->inputs()[0];
  }
  Variable result = moves.empty() ? Variable() : stabilizing_rules().apply(f(source), matcher);
  if (!result.defined()) return {};
  for (const Apply* move : std::views::reverse(moves)) {
    std::vector<Variable> inputs = move->inputs();
    inputs[0] = result;
    result = move->with_inputs(std::move(inputs))->output().named("");
  }
  return result;
}

Variable log_before_moving(const Apply& node, Matcher& matcher) {
  return before_moving(node.inputs()[0], log, matcher);
}

Variable log1p_before_moving(const Apply& node, Matcher& matcher) {
  return before_moving(node.inputs()[0], log1p, matcher);
}

Variable complement_before_moving(const Apply& node, Matcher& matcher) {
  if (!is_complement(node, matcher)) return {};
  return before_moving(node.inputs()[1], [](const Operand& p) { return 1 - p; }, matcher);
}

/// Reads `states[-1]` from the loop's last state. Otherwise its gradient would be a whole stack with only one nonzero
/// row.
Variable last_of_states(const Apply& gather, Matcher& matcher) {
  if (!picks_rows_by_position(gather) || matcher.number(gather.inputs()[1]) != -1) return {};
  const Variable& stack = gather.inputs()[0];
  const Apply* node = matcher.open(stack, "scan");
  if (node == nullptr) return {};
  const Loop& loop = *as_loop(*node);
  if (stack.index() < loop.state_count || goes_backwards(node->inputs()[Loop::step])) return {};
  for (int i = 0; i < loop.state_count; ++i) {
    if (!is(node->inputs()[loop.next(i)], node->inputs()[loop.next(0) + stack.index()])) continue;
    // The user holds the last state too, and may have named it.
    if (!matcher.may_use(node->output(i))) continue;
    // If the loop took no step, this stack has no row, so the index is still out of range.
    Extents extents = shape(node->output(i));
    extents.insert(extents.begin(), minimum(shape(stack, 0), 1));
    std::vector<Variable> inputs = gather.inputs();
    inputs[0] = broadcast_to(node->output(i), extents);
    return gather.with_inputs(std::move(inputs))->output().named("");
  }
  return {};
}

// In the formulas from here on, the side that is not selected gets an operand at which its slope is finite.

/// log(e^x - e^y)
Variable log_of_difference(const Variable& x, const Variable& y) {
  return x + log1mexp(select(y == -HUGE_VAL, y, y - x)) + 0;
}

/// For a very negative x, softplus equals the exponential to the last digit. The `+ 0` keeps the rule from matching its
/// own result.
Variable log_softplus(const Variable& x) { return select(x < -40, x, log(softplus(clip(x, -40, HUGE_VAL)) + 0)); }

/// log(1 - exp(-e^x)), the logarithm of a Gumbel distribution's tail. The `0 -` keeps the rule from matching its
/// result.
Variable log_gumbel_tail(const Variable& x) { return select(x < -40, x, log1mexp(0 - exp(clip(x, -40, 10)))); }

/// log(1 + tanh(x)). It uses x - log(cosh(x)) near 0 and log(2 sigmoid(2 x)) elsewhere, so that neither form cancels.
Variable log1p_tanh(const Variable& x) {
  const Variable near = clip(x, -1, 1);
  return select(abs(x) < 1, near - log_cosh(near), std::numbers::ln2 - softplus(-2 * x));
}

/// log(erfc(x) / 2), which is the logarithm of a normal distribution's tail.
Variable log_half_erfc(const Variable& x) {
  return select(x < 0, log1p(-0.5 * erfc(-clip(x, -HUGE_VAL, 0))) + 0, log_erfc(x) - std::numbers::ln2);
}

RuleSet make_stabilizing_rules() {
  const Variable x = dscalar("x");
  const Variable y = dscalar("y");
  // `0 - x` and `x + 0` give a zero result the same sign as the original formula does. `-x` and `x` would not.
  // clang-format off
  return {
      {"logistic quotient",               exp(x) / (1 + exp(x)),      sigmoid(x)},
      {"logistic function",               1 / (1 + exp(x)),           sigmoid(-x)},
      {"logistic reciprocal",             reciprocal(1 + exp(x)),     sigmoid(-x)},
      {"scaled logistic",                 y / (1 + exp(x)),           scaled_logistic(y, x)},
      {"one minus sigmoid",               1 - sigmoid(x),             sigmoid(-x)},
      {"log of sigmoid",                  log(sigmoid(x)),            0 - softplus(-x)},
      {"log1p of minus sigmoid",          log1p(-sigmoid(x)),         -softplus(x)},
      {"log of one plus exp",             log(1 + exp(x)),            softplus(x)},
      {"log of one plus",                 log(1 + x),                 log1p(x) + 0},
      {"log of one minus",                log(1 - x),                 log1p(0 - x)},
      {"log1p of exp",                    log1p(exp(x)),              softplus(x)},
      {"log of exp",                      log(exp(x)),                x + 0},
      {"log of two exps",                 log(exp(x) + exp(y)),       logaddexp(x, y)},
      {"exp minus one",                   exp(x) - 1,                 expm1(x) + 0},
      {"one minus exp",                   1 - exp(x),                 0 - expm1(x)},
      {"minus exp plus one",              -exp(x) + 1,                0 - expm1(x)},
      {"exp plus minus one",              exp(x) + -1,                expm1(x) + 0},
      {"minus sigmoid plus one",          -sigmoid(x) + 1,            sigmoid(-x)},
      {"sigmoid minus one",               sigmoid(x) - 1,             0 - sigmoid(-x)},

      // Rules apply from the leaves up, so these patterns are written in the forms that the rules above produce.
      {"log of one minus exp",            log(0 - expm1(x)),          log1mexp(x) + 0},
      {"log of minus expm1",              log(-expm1(x)),             log1mexp(x) + 0},
      {"log of negated exp minus one",    log(-(expm1(x) + 0)),       log1mexp(x) + 0},
      {"log1p of minus exp",              log1p(-exp(x)),             log1mexp(x)},
      {"log of expm1",                    log(expm1(x)),              x + log1mexp(-x)},
      {"log of exp minus one",            log(expm1(x) + 0),          x + log1mexp(-x)},
      {"log of exp minus exp",            log(exp(x) - exp(y)),       log_of_difference(x, y)},
      {"log of softplus",                 log(softplus(x)),           log_softplus(x)},
      {"log of scaled logistic",          log(scaled_logistic(y, x)), log(y) - softplus(x)},
      {"log1mexp of minus exp",           log1mexp(-exp(x)),          log_gumbel_tail(x)},
      {"log1p of tanh",                   log1p(tanh(x)),             log1p_tanh(x)},
      {"log1p of minus tanh",             log1p(-tanh(x)),            log1p_tanh(-x)},
      {"log of one minus tanh",           log1p(0 - tanh(x)),         log1p_tanh(0 - x)},
      {"log of one minus square of tanh", log1p(0 - square(tanh(x))), 0 - 2 * log_cosh(x)},
      {"log of one minus power of tanh",  log1p(0 - pow(tanh(x), 2)), 0 - 2 * log_cosh(x)},
      {"log of cosh",                     log(cosh(x)),               log_cosh(x)},
      {"log of erfc",                     log(erfc(x)),               log_erfc(x) + 0},
      {"log of half erfc",                log(0.5 * erfc(x)),         log_half_erfc(x)},
      {"log of erfc over two",            log(erfc(x) / 2),           log_half_erfc(x)},
      {"log1p of erf",                    log1p(erf(x)),              log_erfc(-x)},
      {"log1p of minus erf",              log1p(-erf(x)),             log_erfc(x)},
      {"log of one minus erf",            log1p(0 - erf(x)),          log_erfc(x) + 0},
      {"one minus ndtr",                  1 - ndtr(x),                ndtr(-x)},
      {"log of ndtr",                     log(ndtr(x)),               log_ndtr(x) + 0},

      {"softmax",                         "div",                      unshifted_softmax},
      {"log of sum of exp",               "log",                      log_of_sum_of_exponentials},
      {"log of mean of exp",              "log",                      log_of_mean_of_exponentials},
      {"log of softmax",                  "log",                      log_of_softmax},
      {"log of added exps",               "log",                      log_of_added_exponentials},
      {"log1p of added exps",             "log1p",                    log_of_added_exponentials},
      {"log1p of sum of exp",             "log1p",                    log1p_of_sum_of_exponentials},
      {"one minus softmax",               "sub",                      one_minus_softmax},
      {"log1mexp of log softmax",         "log1mexp",                 log1mexp_of_log_softmax},
      {"log1p of a negation",             "log1p",                    log1p_of_negation},
      {"log of det",                      "log",                      log_of_determinant},
      {"log1p before moving",             "log1p",                    log1p_before_moving},
      {"log before moving",               "log",                      log_before_moving},
      {"complement before moving",        "sub",                      complement_before_moving},
      {"last of states",                  "subtensor",                last_of_states},
  };
  // clang-format on
}

}  // namespace

FormRole role_in_stable_forms(const Apply& node) {
  const auto is_among = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::any_of(names, [&](std::string_view name) { return is_op(node, name); });
  };
  const auto is_one = [](const Variable& x) {
    return x.ndim() == 0 && constant_value(x) != nullptr && std::abs(constant_value(x)->item<double>()) == 1;
  };
  if (is_among({"exp", "expm1", "sigmoid", "softplus", "tanh", "cosh", "erf", "erfc", "ndtr", "det"}))
    return FormRole::Innermost;
  if (is_among({"log", "log1p", "log1mexp", "div", "reciprocal"})) return FormRole::Outermost;
  if (is_among({"add", "sub"}) && std::ranges::any_of(node.inputs(), is_one)) return FormRole::PlusOne;
  const bool is_between =
      keeps_values(node) || is_among({"add", "sub", "mul", "neg", "abs", "square", "pow", "sum", "mean_of_sums"});
  return is_between ? FormRole::Between : FormRole::None;
}

const RuleSet& stabilizing_rules() {
  // Block `fork` while the table is built. Otherwise the child would wait for ever for a table that another thread had
  // begun.
  static std::atomic<bool> is_made = false;
  const auto against_fork = is_made ? nullptr : std::make_unique<ScopedLockSet>();
  static const RuleSet& rules = *new RuleSet(make_stabilizing_rules());
  if (against_fork) is_made = true;
  return rules;
}

}  // namespace kroton
