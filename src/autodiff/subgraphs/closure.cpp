#include "autodiff/subgraphs/closure.h"

#include <algorithm>
#include <unordered_set>

#include "autodiff/rules/user_rules.h"
#include "graph/leaves.h"
#include "graph/substitution.h"
#include "ops/core/unique_op.h"
#include "ops/elementwise/scalar_op.h"

namespace kroton {
namespace {

/// Literals and arithmetic on extents stay inside, where the compiler can reason about them.
bool stays_inside(const Variable& variable) {
  return irreplaceable_value(variable) != nullptr || is_extent_arithmetic(variable);
}

/// The outermost variables that do not depend on the inputs. What lies behind them stays in the user's graph, where
/// `grad` and givens can find it.
Variables find_captured(const VariableSet& inputs, const Variables& outputs) {
  const auto inputs_of = [](const Variable& variable, bool is_end) {
    return is_end ? std::span<const Variable>() : variable.node().inputs();
  };
  VariableSet dependent = inputs;
  std::unordered_set<const Op*> outer_loops;
  for (const Variable& output : outputs)
    outer_loops.insert(output.node().open_loops().begin(), output.node().open_loops().end());
  for (const Variable& variable :
       post_order(outputs, [&](const Variable& x) { return inputs_of(x, inputs.contains(x)); })) {
    if (std::ranges::any_of(variable.node().inputs(), [&](const Variable& x) { return dependent.contains(x); }))
      dependent.insert(variable);
  }
  const auto is_captured = [&](const Variable& x) {
    const bool is_in_own_loop =
        std::ranges::any_of(x.node().open_loops(), [&](const Op* loop) { return !outer_loops.contains(loop); });
    return !dependent.contains(x) && !is_in_own_loop && !stays_inside(x);
  };
  Variables captured =
      post_order(outputs, [&](const Variable& x) { return inputs_of(x, inputs.contains(x) || is_captured(x)); });
  std::erase_if(captured, std::not_fn(is_captured));
  return captured;
}

}  // namespace

bool is_extent_arithmetic(const Variable& variable) {
  const Apply* const node = variable.owner();
  return node != nullptr && variable.ndim() == 0 && !is_float(variable.dtype()) &&
         (scalar_op_of(*node) != nullptr || is_op(*node, "cast") || primitive_of(*node).use_of(0) == Use::Shape);
}

Variables substituted(Variables graph, const Variables& from, const Variables& to) {
  VariableMap<Variable> replacements;
  for (std::size_t i = 0; i < from.size(); ++i) replacements.emplace(from[i], to[i]);
  Substitution substitution(std::move(replacements));
  for (Variable& variable : graph) variable = variable.defined() ? substitution(variable) : variable;
  return graph;
}

Closure::Closure(const Variables& inputs, const Variables& outputs)
    : captured(find_captured({inputs.begin(), inputs.end()}, outputs)) {
  const Variables all = joined(inputs, captured);
  for (const Variable& variable : all) parameters.push_back(input(variable.type(), variable.name()));
  results = substituted(outputs, all, parameters);
}

Closure Closure::of(const Variables& examples, const std::function<Variables(const Variables&)>& build) {
  const Variables placeholders = placeholders_for(examples);
  return {placeholders, build(placeholders)};
}

Variables on_placeholders(const Variables& arguments, const std::function<Variables(const Variables&)>& build) {
  const Variables placeholders = placeholders_for(arguments);
  return substituted(build(placeholders), placeholders, arguments);
}

Variables picked(const Variables& all, const std::vector<std::size_t>& positions) {
  Variables some;
  for (const std::size_t i : positions) some.push_back(all[i]);
  return some;
}

Variables joined(Variables first, const Variables& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace kroton
