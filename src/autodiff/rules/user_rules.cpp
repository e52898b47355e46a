#include "autodiff/rules/user_rules.h"

#include <kroton/inputs.h>
#include <kroton/shaping.h>

#include <algorithm>

#include "autodiff/differentiation.h"
#include "autodiff/rules/rule_graph.h"
#include "graph/substitution.h"
#include "ops/control/scan.h"

namespace kroton {
namespace {

/// A rule that is applied to a copy of a loop's body must not bring back a variable of the original.
void check_loops(const Variables& built, const Apply& node, const Variables& derivatives) {
  std::vector<const Op*> open = node.open_loops();
  for (const Variable& one : derivatives) std::ranges::copy(one.node().open_loops(), std::back_inserter(open));
  for (const Variable& step : steps_under_construction()) open.push_back(&step.node().op());
  const auto is_open = [&](const Op* loop) { return std::ranges::count(open, loop) != 0; };
  for (const Variable& one : built) {
    if (one.defined() && !std::ranges::all_of(one.node().open_loops(), is_open))
      reject<GradientError>("the rule captures a variable of a loop's body; make that one of its inputs");
  }
}

/// Calls a rule with the derivatives of `variables`, passing zeros for absent derivatives. `is_read` says which
/// derivatives the rule reads.
std::vector<Derivative> apply_rule(const Apply& node, std::span<const Variable> variables,
                                   std::span<const Derivative> derivatives, const std::function<bool(int)>& is_read,
                                   const std::function<Variables(const Variables&)>& rule) {
  const auto counts = [&](int i) { return is_float(variables[i].dtype()) && is_read(i); };
  bool has_absent = false;
  for (int i = 0; i < std::ssize(variables); ++i)
    has_absent = has_absent || (counts(i) && (!derivatives[i].defined() || derivatives[i].is_masked()));

  const bool is_built_in = rules_of(node)->are_built_in();
  Variables arguments;
  VariableMap<Derivative> masks;
  for (int i = 0; i < std::ssize(variables); ++i) {
    if (is_built_in && counts(i)) {
      arguments.push_back(masked_or_filler(derivatives[i], variables[i], Masking::Lasting).value);
    } else if (has_absent && counts(i)) {
      const Derivative given = masked_or_filler(derivatives[i], variables[i], Masking::Lasting);
      arguments.push_back(unmasked(given).value);
      masks.emplace(arguments.back(), given);
    } else {
      arguments.push_back(derivatives[i].defined() ? derivatives[i].value : zeros_like(variables[i]));
    }
  }
  const Variables built = rule(arguments);
  check_loops(built, node, arguments);
  if (has_absent && !is_built_in) return RuleGraph(built, node, arguments).with_masks(masks);
  std::vector<Derivative> results;
  for (const Variable& one : built) results.push_back({one, has_absent ? Masking::Lasting : Masking::None});
  return results;
}

std::vector<bool> defined_among(std::span<const Derivative> derivatives) {
  std::vector<bool> are_defined;
  for (const Derivative& derivative : derivatives) are_defined.push_back(derivative.defined());
  return are_defined;
}

}  // namespace

Variables placeholders_for(std::span<const Variable> variables) {
  Variables placeholders;
  for (const Variable& variable : variables) placeholders.push_back(input(variable.type()));
  return placeholders;
}

std::vector<Derivative> UserRules::pull_back_by_rule(const Pullback& pullback) const {
  const Variables results = pullback.node.outputs();
  return apply_rule(
      pullback.node, results, pullback.cotangents, [](int /*result*/) { return true; },
      [&](const Variables& cotangents) {
        Variables built = gradients(pullback.node.inputs(), results, cotangents, pullback.wanted);
        for (std::size_t i = 0; i < built.size(); ++i) {
          if (!pullback.wanted[i]) built[i] = Variable();
        }
        return built;
      });
}

std::vector<Derivative> UserRules::push_forward_by_rule(const Pushforward& pushforward) const {
  if (!has_forward_rule()) return transposed_gradients(pushforward);
  const Apply& node = pushforward.node;
  return apply_rule(
      node, node.inputs(), pushforward.tangents,
      [&](int input) { return primitive_of(node).pushes_forward_from(input); },
      [&](const Variables& given) {
        return tangents(node.inputs(), node.outputs(), given, defined_among(pushforward.tangents));
      });
}

// A pullback is linear in its cotangents. So pulling back through it, with respect to the cotangents, gives the
// pushforward.
std::vector<Derivative> UserRules::transposed_gradients(const Pushforward& pushforward) const {
  const Apply& node = pushforward.node;
  const Variables results = node.outputs();
  const Variables cotangents = placeholders_for(results);
  const std::vector<bool> wanted = defined_among(pushforward.tangents);
  const Variables built = gradients(node.inputs(), results, cotangents, wanted);
  check_loops(built, node, {});

  // Replace the node's inputs and results by placeholders, so that the sweep does not walk the whole graph behind them.
  VariableMap<Variable> cuts;
  VariableMap<Variable> joins;
  for (const std::vector<Variable>& variables : {node.inputs(), node.outputs()}) {
    for (const Variable& variable : variables) {
      if (variable.owner() == nullptr || cuts.contains(variable)) continue;
      const Variable placeholder = input(variable.type());
      cuts.emplace(variable, placeholder);
      joins.emplace(placeholder, variable);
    }
  }
  Substitution cut(std::move(cuts));
  std::vector<Seed> seeds;
  for (std::size_t i = 0; i < built.size(); ++i) {
    if (!wanted[i] || !built[i].defined()) continue;
    seeds.push_back({cut(built[i]), pushforward.tangents[i]});
    joins.emplace(pushforward.tangents[i].value, pushforward.tangents[i].value);
  }
  if (seeds.empty()) return {};

  Variables wrt;
  for (std::size_t i = 0; i < results.size(); ++i) {
    joins.emplace(cotangents[i], zeros_like(results[i]));
    if (is_float(results[i].dtype())) wrt.push_back(cotangents[i]);
  }
  const std::vector<Derivative> pulled =
      pull_back(seeds, wrt, {.disconnected_inputs = Policy::Ignore}, Gradients::Intermediate);
  Substitution join(std::move(joins));
  std::vector<Derivative> transposed;
  for (auto next = pulled.begin(); const Variable& result : results) {
    const Derivative one = is_float(result.dtype()) ? *next++ : Derivative();
    transposed.push_back(one.defined() ? one.with_value(join(one.value)) : one);
  }
  return transposed;
}

Direction UserRules::direction_through(const Apply& node) const {
  if (are_built_in()) return Direction::Cheaper;
  if (!has_gradient_rule()) return Direction::Forward;
  const Variables cotangents = placeholders_for(node.outputs());
  const Variables built =
      gradients(node.inputs(), node.outputs(), cotangents, std::vector(node.inputs().size(), false));
  if (!RuleGraph(built, node, cotangents).is_linear()) return Direction::Reverse;
  if (!has_forward_rule()) return Direction::Cheaper;
  const Variables given = placeholders_for(node.inputs());
  return RuleGraph(tangents(node.inputs(), node.outputs(), given, std::vector(given.size(), true)), node, given)
                 .is_linear()
             ? Direction::Cheaper
             : Direction::Reverse;
}

}  // namespace kroton
