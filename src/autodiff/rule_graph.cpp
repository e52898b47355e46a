#include "autodiff/rule_graph.h"

#include <kroton/elementwise.h>
#include <kroton/reductions.h>

#include <algorithm>

#include "autodiff/user_rules.h"
#include "graph/leaves.h"
#include "ops/composite.h"
#include "ops/control.h"
#include "ops/pass_through.h"
#include "ops/scalar_op.h"

namespace kroton {
namespace {

bool is_known_zero(Variable variable) {
  while (variable.owner() != nullptr && primitive_of(variable.node()).only_moves_elements())
    variable = variable.node().inputs()[0];
  const Tensor* value = irreplaceable_value(variable);
  return is_op(variable.node(), "zeros_like") || (value != nullptr && value->item<double>() == 0);
}

/// Whether each element of the result depends only on the elements in the same place.
bool goes_by_elements(const Apply& node) {
  const Variable result = node.output();
  return scalar_op_of(node) != nullptr || op_as<Composite>(result) != nullptr || op_as<PassThrough>(result) != nullptr;
}

Variable either(const Variable& a, const Variable& b) { return a.defined() ? a || b : b; }

}  // namespace

RuleGraph::RuleGraph(Variables results, const Apply& node, const Variables& derivatives)
    : results_(std::move(results)), derivatives_(derivatives), varying_(derivatives.begin(), derivatives.end()) {
  VariableSet arguments = varying_;
  arguments.insert(node.inputs().begin(), node.inputs().end());
  for (const Variable& result : node.outputs()) arguments.insert(result);
  Variables roots;
  std::ranges::copy_if(results_, std::back_inserter(roots), &Variable::defined);
  const auto inputs_unless_given = [&](const Variable& variable) {
    return arguments.contains(variable) ? std::span<const Variable>() : variable.node().inputs();
  };
  for (const Variable& variable : post_order(roots, inputs_unless_given)) {
    if (arguments.contains(variable) || varying_.contains(variable)) continue;
    const Apply& built = variable.node();
    bool is_varying = false;
    for (int i = 0; i < std::ssize(built.inputs()); ++i) is_varying = is_varying || varies(built, i);
    if (!is_varying) continue;
    nodes_.push_back(&built);
    for (const Variable& result : built.outputs()) varying_.insert(result);
  }
}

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
         std::ranges::all_of(nodes_, [&](const Apply* node) { return is_linear(*node); });
}

std::vector<Derivative> RuleGraph::rebuilt(const Apply& node, std::span<const Derivative> operands) const {
  const Primitive& op = primitive_of(node);
  const auto is_plain = [](const Derivative& x) { return x.defined() && !x.is_masked() && is_float(x.value.dtype()); };
  const bool are_all_masked =
      std::ranges::none_of(operands, is_plain) && std::ranges::any_of(operands, &Derivative::is_masked);
  const bool is_linear_here = are_all_masked && is_linear(node);
  if (is_linear_here && !goes_by_elements(node)) return op.push_forward({node, operands});

  // A rule that calls `grad` has ops that read marks themselves.
  const bool reads_marks =
      is_op(node, "is_absent") || (are_all_masked && scalar_op_of(node) != nullptr && op.masking() == Masking::Lasting);
  std::vector<Variable> inputs = node.inputs();
  Variable has_present_operand;
  Variable are_factors_present;
  bool has_other_operand = false;
  for (int i = 0; i < std::ssize(inputs); ++i) {
    const Derivative& operand = operands[i];
    has_other_operand |= !operand.is_masked() && op.use_of(i) == Use::Value && constant_value(inputs[i]) == nullptr;
    if (operand.defined()) inputs[i] = reads_marks ? operand.value : unmasked(operand).value;
    if (!operand.is_masked()) continue;
    const Variable is_present = !is_absent(operand.value);
    has_present_operand = either(has_present_operand, goes_by_elements(node) ? is_present : any(is_present));
    if (goes_by_elements(node) && op.linearity(i) == Linearity::Factor)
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
      // Absent operands are zeros to the rule, and what it makes of them stands, unless that is nothing or a NaN.
      // Beside another operand a 0 may be one by chance, and must keep its derivative.
      const Variable stands = has_other_operand ? !isnan(value) : !isnan(value) && value != 0;
      results.push_back(only_where(has_present_operand || stands, {value}));
    }
  }
  return results;
}

std::vector<Derivative> RuleGraph::with_masks(VariableMap<Derivative> known) const {
  Variable is_any_present;
  for (const Variable& argument : derivatives_) {
    if (known.contains(argument)) is_any_present = either(is_any_present, any(!is_absent(known.at(argument).value)));
  }

  // A state's marks would depend on those of its next value, so a rule with a loop or a branch is taken as a whole.
  const auto is_control = [](const Apply* node) { return op_as<Control>(node->output()) != nullptr; };
  for (const Apply* node : std::ranges::any_of(nodes_, is_control) ? std::span<const Apply* const>() : nodes_) {
    std::vector<Derivative> operands(node->inputs().size());
    for (int i = 0; i < std::ssize(operands); ++i) {
      if (varies(*node, i))
        operands[i] = known.contains(node->inputs()[i]) ? known.at(node->inputs()[i]) : Derivative{node->inputs()[i]};
    }
    for (int i = 0; const Derivative& result : rebuilt(*node, operands)) known.emplace(node->output(i++), result);
  }

  std::vector<Derivative> results;
  for (const Variable& result : results_) {
    Derivative one{result};
    if (const auto found = result.defined() ? known.find(result) : known.end(); found != known.end())
      one = found->second;
    if (one.defined() && !one.is_masked())
      one = only_where(is_any_present || (isfinite(one.value) && (one.value != 0 || !varying_.contains(result))), one);
    results.push_back(one);
  }
  return results;
}

}  // namespace kroton
