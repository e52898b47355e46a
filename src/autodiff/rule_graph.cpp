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
bool is_elementwise(const Apply& node) {
  const Variable result = node.output();
  return scalar_op_of(node) != nullptr || op_as<Composite>(result) != nullptr || op_as<PassThrough>(result) != nullptr;
}

/// A value that follows from derivatives, which are present where `is_present` says.
Derivative absent_if_spurious(const Variable& value, const Variable& is_present, bool is_linear) {
  return only_where(is_linear ? is_present : is_present || (isfinite(value) && value != 0), {value});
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

std::vector<Derivative> RuleGraph::with_masks(VariableMap<Derivative> known) const {
  Variable is_any_present;
  for (const Variable& argument : derivatives_) {
    if (known.contains(argument)) is_any_present = either(is_any_present, any(!is_absent(known.at(argument).value)));
  }

  // A state's marks would depend on those of its next value, so a rule with a loop or a branch is taken as a whole.
  const auto is_control = [](const Apply* node) { return op_as<Control>(node->output()) != nullptr; };
  for (const Apply* node : std::ranges::any_of(nodes_, is_control) ? std::span<const Apply* const>() : nodes_) {
    const bool goes_by_elements = is_elementwise(*node);
    std::vector<Derivative> derivatives(node->inputs().size());
    std::vector<Variable> inputs = node->inputs();
    Variable is_present;
    bool has_plain_input = false;
    for (int i = 0; i < std::ssize(inputs); ++i) {
      const auto found = known.find(inputs[i]);
      if (found == known.end() || !varies(*node, i)) continue;
      derivatives[i] = found->second;
      inputs[i] = unmasked(found->second).value;
      has_plain_input = has_plain_input || !found->second.is_masked();
      if (!found->second.is_masked()) continue;
      const Variable own = !is_absent(found->second.value);
      is_present = either(is_present, goes_by_elements ? own : any(own));
    }
    if (!goes_by_elements && !has_plain_input && is_present.defined() && is_linear(*node)) {
      known.emplace(node->output(), primitive_of(*node).push_forward({*node, derivatives}).front());
      continue;
    }
    const auto rebuilt = node->with_inputs(std::move(inputs));
    for (int i = 0; i < node->output_count(); ++i) {
      const Variable value = rebuilt->output(i);
      const bool has_marks = is_present.defined() && is_float(value.dtype());
      known.emplace(node->output(i), has_marks
                                         ? absent_if_spurious(value, is_present, is_linear(*node) && !has_plain_input)
                                         : Derivative{value});
    }
  }

  std::vector<Derivative> results;
  for (const Variable& result : results_) {
    Derivative one{result};
    if (const auto found = result.defined() ? known.find(result) : known.end(); found != known.end())
      one = found->second;
    results.push_back(!one.defined() || one.is_masked() ? one : absent_if_spurious(one.value, is_any_present, false));
  }
  return results;
}

}  // namespace kroton
