#include "autodiff/rules/rule_graph.h"

#include <kroton/elementwise.h>
#include <kroton/reductions.h>

#include <algorithm>
#include <unordered_set>

#include "autodiff/rules/user_rules.h"
#include "graph/leaves.h"
#include "ops/control/branch.h"
#include "ops/control/loop.h"
#include "ops/core/composite.h"
#include "ops/core/pass_through.h"
#include "ops/elementwise/scalar_op.h"

namespace kroton {
namespace {

bool is_known_zero(Variable variable) {
  while (variable.owner() != nullptr && primitive_of(variable.node()).only_moves_elements())
    variable = variable.node().inputs()[0];
  const Tensor* value = irreplaceable_value(variable);
  return is_op(variable.node(), "zeros_like") || (value != nullptr && value->item<double>() == 0);
}

/// Whether each element of the result depends only on the elements in the same place.
bool is_elementwise(const Apply& node) {
  const Variable result = node.output();
  return scalar_op_of(node) != nullptr || op_as<Composite>(result) != nullptr ||
         (op_as<PassThrough>(result) != nullptr && node.output_count() == 1);
}

Variable either(const Variable& a, const Variable& b) { return a.defined() ? a || b : b; }

Variables values_of(std::span<const Derivative> operands) {
  Variables values;
  for (const Derivative& operand : operands) values.push_back(operand.value);
  return values;
}

/// Masks an operand that must match a masked one, such as the other side of a branch. An operand that is known to be 0
/// becomes absent.
Variable as_masked(const Derivative& operand) {
  const bool is_absent = !operand.is_masked() && is_known_zero(operand.value);
  return (is_absent ? filler_like(operand.value, Masking::Lasting) : masked(operand, Masking::Lasting)).value;
}

std::vector<Derivative> results_with(const Apply& node, Variables inputs, const std::function<bool(int)>& is_masked) {
  std::vector<Derivative> results;
  for (const Variable& value : node.with_inputs(std::move(inputs))->outputs())
    results.push_back({value, is_masked(value.index()) ? Masking::Lasting : Masking::None});
  return results;
}

/// A state is built before its next value, so every float state that varies is masked.
std::vector<Derivative> rebuilt_state(const Apply& node, std::span<const Derivative> operands) {
  const bool is_masked = is_float(node.output().dtype());
  return results_with(node, {is_masked ? as_masked(operands[0]) : operands[0].value, operands[1].value},
                      [&](int /*result*/) { return is_masked; });
}

std::vector<Derivative> rebuilt_loop(const Apply& node, const Loop& loop, std::span<const Derivative> operands) {
  Variables inputs = values_of(operands);
  for (int i = 0; i < loop.state_count; ++i) {
    const Derivative& state = operands[loop.state(i)];
    inputs[Loop::initial(i)] = state.value.node().inputs()[0];
    if (state.is_masked()) inputs[loop.next(i)] = as_next(as_masked(operands[loop.next(i)]), state.value);
  }
  return results_with(node, std::move(inputs), [&](int result) {
    return operands[result < loop.state_count ? loop.state(result) : loop.next(0) + result].is_masked();
  });
}

std::vector<Derivative> rebuilt_branch(const Apply& node, const Branch& branch, std::span<const Derivative> operands) {
  const auto is_masked = [&](int result) {
    return operands[branch.input_for(0, result)].is_masked() || operands[branch.input_for(1, result)].is_masked();
  };
  Variables inputs = values_of(operands);
  for (int input = 1; input < std::ssize(inputs); ++input) {
    if (is_masked((input - 1) % branch.result_count)) inputs[input] = as_masked(operands[input]);
  }
  return results_with(node, std::move(inputs), is_masked);
}

}  // namespace

RuleGraph::RuleGraph(Variables results, const Apply& node, const Variables& derivatives)
    : results_(std::move(results)), derivatives_(derivatives) {
  VariableSet arguments(derivatives.begin(), derivatives.end());
  arguments.insert(node.inputs().begin(), node.inputs().end());
  for (const Variable& result : node.outputs()) arguments.insert(result);
  Variables roots;
  std::ranges::copy_if(results_, std::back_inserter(roots), &Variable::defined);
  const auto inputs_unless_given = [&](const Variable& variable) {
    return arguments.contains(variable) ? std::span<const Variable>() : variable.node().inputs();
  };

  VariableMap<Variables> users;
  std::unordered_set<const Apply*> seen;
  for (const Variable& variable : post_order(roots, inputs_unless_given)) {
    const Apply& built = variable.node();
    if (arguments.contains(variable) || !seen.insert(&built).second) continue;
    nodes_.push_back(&built);
    for (int i = 0; i < std::ssize(built.inputs()); ++i) {
      if (primitive_of(built).use_of(i) != Use::Shape)
        std::ranges::copy(built.outputs(), std::back_inserter(users[built.inputs()[i]]));
    }
    const Loop* loop = as_loop(built);
    for (int i = 0; loop != nullptr && i < loop->state_count; ++i)
      users[built.inputs()[loop->next(i)]].push_back(built.inputs()[loop->state(i)]);
  }
  for (const Variable& reached : post_order(derivatives, [&](const Variable& x) { return std::span(users[x]); }))
    varying_.insert(reached);
}

bool RuleGraph::varies(const Apply& node) const { return varying_.contains(node.output()); }

bool RuleGraph::varies(const Apply& node, int input) const {
  return varying_.contains(node.inputs()[input]) && primitive_of(node).use_of(input) != Use::Shape;
}

bool RuleGraph::is_linear(const Apply& node) const {
  if (rules_of(node) != nullptr || !is_float(node.output().dtype())) return false;
  int factors = 0;
  int varying = 0;
  for (int i = 0; i < std::ssize(node.inputs()); ++i) {
    const Linearity linearity = primitive_of(node).linearity(i);
    if (!varies(node, i)) {
      if (linearity == Linearity::Term && !is_known_zero(node.inputs()[i])) return false;
      continue;
    }
    if (linearity == Linearity::None || !is_float(node.inputs()[i].dtype())) return false;
    ++varying;
    factors += linearity == Linearity::Factor ? 1 : 0;
  }
  return factors == 0 || varying == 1;
}

bool RuleGraph::is_linear() const {
  const auto is_linear_result = [&](const Variable& x) {
    return !x.defined() || varying_.contains(x) || is_known_zero(x);
  };
  return std::ranges::all_of(results_, is_linear_result) &&
         std::ranges::all_of(nodes_, [&](const Apply* node) { return !varies(*node) || is_linear(*node); });
}

std::vector<Derivative> RuleGraph::rebuilt(const Apply& node, std::vector<Derivative> operands) const {
  std::vector<Variable> inputs = values_of(operands);
  // The node uses a rebuilt variable only for its shape.
  if (!varies(node)) return results_with(node, inputs, [](int /*result*/) { return false; });
  if (is_state(node)) return rebuilt_state(node, operands);
  if (const Loop* loop = as_loop(node)) return rebuilt_loop(node, *loop, operands);
  if (const Branch* branch = as_branch(node)) return rebuilt_branch(node, *branch, operands);

  for (int i = 0; i < std::ssize(operands); ++i) {
    if (!varies(node, i)) operands[i] = {};
  }
  const Primitive& op = primitive_of(node);
  const auto is_plain = [](const Derivative& x) { return x.defined() && !x.is_masked() && is_float(x.value.dtype()); };
  const bool are_all_masked =
      std::ranges::none_of(operands, is_plain) && std::ranges::any_of(operands, &Derivative::is_masked);
  const bool is_linear_here = are_all_masked && is_linear(node);
  if (is_linear_here && !is_elementwise(node)) return op.push_forward({*node.with_inputs(inputs), operands});

  // A rule that calls `grad` contains ops that read the marks of absent elements themselves.
  const bool reads_marks =
      is_op(node, "is_absent") || (are_all_masked && scalar_op_of(node) != nullptr && op.masking() == Masking::Lasting);
  Variable has_present_operand;
  Variable are_factors_present;
  bool has_other_operand = false;
  for (int i = 0; i < std::ssize(inputs); ++i) {
    const Derivative& operand = operands[i];
    has_other_operand |= !operand.is_masked() && op.use_of(i) == Use::Value && constant_value(inputs[i]) == nullptr;
    if (operand.defined()) inputs[i] = reads_marks ? operand.value : unmasked(operand).value;
    if (!operand.is_masked()) continue;
    const Variable is_present = !is_absent(operand.value);
    has_present_operand = either(has_present_operand, is_elementwise(node) ? is_present : any(is_present));
    if (is_elementwise(node) && op.linearity(i) == Linearity::Factor)
      are_factors_present = are_factors_present.defined() ? are_factors_present && is_present : is_present;
  }

  std::vector<Derivative> results;
  for (const Variable& value : node.with_inputs(std::move(inputs))->outputs()) {
    if (!has_present_operand.defined() || !is_float(value.dtype())) {
      results.push_back({value});
    } else if (reads_marks) {
      results.push_back({value, Masking::Lasting});
    } else if (are_factors_present.defined() || is_linear_here) {
      results.push_back(only_where(are_factors_present.defined() ? are_factors_present : has_present_operand, {value}));
    } else {
      // The rule sees absent operands as zeros. Whatever it computes from them is kept, unless that is 0 or NaN. But if
      // the op has another operand, a 0 may be a coincidence, so the 0 is kept and keeps its derivative.
      const Variable is_kept = has_other_operand ? !isnan(value) : !isnan(value) && value != 0;
      results.push_back(only_where(has_present_operand || is_kept, {value}));
    }
  }
  return results;
}

std::vector<Derivative> RuleGraph::with_masks(VariableMap<Derivative> known) const {
  Variable is_any_present;
  for (const Variable& argument : derivatives_) {
    if (known.contains(argument)) is_any_present = either(is_any_present, any(!is_absent(known.at(argument).value)));
  }

  const auto is_known = [&](const Variable& x) { return known.contains(x); };
  for (const Apply* node : nodes_) {
    if (!varies(*node) && std::ranges::none_of(node->inputs(), is_known)) continue;
    std::vector<Derivative> operands;
    for (const Variable& input : node->inputs())
      operands.push_back(is_known(input) ? known.at(input) : Derivative{input});
    const std::vector<Derivative> outputs = rebuilt(*node, operands);
    for (int i = 0; i < std::ssize(outputs); ++i) known.emplace(node->output(i), outputs[i]);
  }

  std::vector<Derivative> results;
  for (const Variable& result : results_) {
    Derivative one{result};
    if (result.defined() && is_known(result)) one = known.at(result);
    if (one.defined() && !one.is_masked())
      one = only_where(is_any_present || (isfinite(one.value) && (one.value != 0 || !varying_.contains(result))), one);
    results.push_back(one);
  }
  return results;
}

}  // namespace kroton
