#include <kroton/elementwise.h>
#include <kroton/indexing.h>
#include <kroton/inputs.h>

#include <atomic>
#include <memory>
#include <ranges>

#include "graph/claim.h"
#include "ops/axes.h"
#include "ops/loop.h"
#include "ops/primitive.h"
#include "ops/reduce.h"
#include "ops/scalar_op.h"
#include "ops/statistics.h"
#include "ops/subtensor.h"
#include "ops/unique_op.h"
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
  return restored.node().op().attributes() == move.op().attributes();
}

/// A sum of exponentials that broadcasts along just the axes that it was taken over.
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

/// A mean is a sum over a count.
Variable log_of_mean_of_exponentials(const Apply& log_node, Matcher& matcher) {
  const Apply* mean = matcher.open(log_node.inputs()[0], "div");
  const Apply* count = mean != nullptr ? matcher.open(mean->inputs()[1], "cast") : nullptr;
  if (count == nullptr || count->inputs()[0].type() != Type{DType::Int64}) return {};
  const Variable total = log_of_sum_of_exponentials(log(mean->inputs()[0]).node(), matcher);
  return total.defined() ? total - log(mean->inputs()[1]) : Variable();
}

Variable unshifted_softmax(const Apply& quotient, Matcher& matcher) {
  const auto total = as_softmax(quotient, matcher);
  return total && !is_shifted(total->exponent) ? softmax_over(total->exponent, total->options.axis) : Variable();
}

Variable log_of_softmax(const Apply& log_node, Matcher& matcher) {
  const Apply* quotient = matcher.open(log_node.inputs()[0], "div");
  const auto total = quotient != nullptr ? as_softmax(*quotient, matcher) : std::nullopt;
  return total ? total->exponent - log(quotient->inputs()[1]) : Variable();
}

bool keeps_values(const Apply& node) {
  if (node.inputs().empty()) return false;
  const bool widens = is_op(node, "cast") && node.inputs()[0].dtype() == DType::Float32;
  return widens || primitive_of(node).only_moves_elements();
}

/// f(p[i]) as f(p)[i], and so for reshapes and widening casts, where f(p) has a stable form.
Variable before_moving(Variable source, Variable (*f)(const Operand&), Matcher& matcher) {
  constexpr std::size_t most_moves = 8;
  std::vector<const Apply*> moves;
  for (const Apply* node = matcher.open(source); node != nullptr && keeps_values(*node); node = matcher.open(source)) {
    if (moves.size() == most_moves) return {};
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

Variable complement_before_moving(const Apply& node, Matcher& matcher) {
  if (!is_float(node.output().dtype()) || matcher.number(node.inputs()[0]) != 1) return {};
  return before_moving(node.inputs()[1], [](const Operand& p) { return 1 - p; }, matcher);
}

/// Without this the gradient of `states[-1]` would be a whole stack, of zeros but for one row.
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
    // No row if there was no step, which leaves the index out of range.
    Extents extents = shape(node->output(i));
    extents.insert(extents.begin(), minimum(shape(stack, 0), 1));
    std::vector<Variable> inputs = gather.inputs();
    inputs[0] = broadcast_to(node->output(i), extents);
    return gather.with_inputs(std::move(inputs))->output().named("");
  }
  return {};
}

RuleSet make_rules() {
  const Variable x = dscalar("x");
  const Variable y = dscalar("y");
  // `0 - x` and `x + 0` give a zero result the sign that the formula gave it, as `-x` and `x` would not.
  // clang-format off
  return {
      {"logistic quotient",       exp(x) / (1 + exp(x)),  sigmoid(x)},
      {"logistic function",       1 / (1 + exp(x)),       sigmoid(-x)},
      {"logistic reciprocal",     reciprocal(1 + exp(x)), sigmoid(-x)},
      {"scaled logistic",         y / (1 + exp(x)),       scaled_logistic(y, x)},
      {"one minus sigmoid",       1 - sigmoid(x),         sigmoid(-x)},
      {"log of sigmoid",          log(sigmoid(x)),        0 - softplus(-x)},
      {"log1p of minus sigmoid",  log1p(-sigmoid(x)),     -softplus(x)},
      {"log of one plus exp",     log(1 + exp(x)),        softplus(x)},
      {"log of one plus",         log(1 + x),             log1p(x) + 0},
      {"log of one minus",        log(1 - x),             log1p(0 - x)},
      {"log1p of exp",            log1p(exp(x)),          softplus(x)},
      {"log of exp",              log(exp(x)),            x + 0},
      {"log of two exps",         log(exp(x) + exp(y)),   logaddexp(x, y)},
      {"exp minus one",           exp(x) - 1,             expm1(x) + 0},
      {"one minus exp",           1 - exp(x),             0 - expm1(x)},
      {"softmax",                 "div",                  unshifted_softmax},
      {"log of sum of exp",       "log",                  log_of_sum_of_exponentials},
      {"log of mean of exp",      "log",                  log_of_mean_of_exponentials},
      {"log of softmax",          "log",                  log_of_softmax},
      {"log before moving",       "log",                  log_before_moving},
      {"complement before moving", "sub",                 complement_before_moving},
      {"last of states",          "subtensor",            last_of_states},
  };
  // clang-format on
}

}  // namespace

const RuleSet& stabilizing_rules() {
  // A child of `fork` would wait for ever for a table that another thread had begun.
  static std::atomic<bool> is_made = false;
  const auto against_fork = is_made ? nullptr : std::make_unique<ScopedClaim>();
  static const RuleSet& rules = *new RuleSet(make_rules());
  if (against_fork) is_made = true;
  return rules;
}

}  // namespace kroton
