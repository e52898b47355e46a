#include "autodiff/subgraphs/outlined_graph.h"

#include <algorithm>

#include "analysis/node_order.h"
#include "autodiff/rules/user_rules.h"
#include "graph/leaves.h"
#include "graph/substitution.h"
#include "rewrite/rules.h"

namespace kroton {
namespace {

bool is_count(const Variable& x) { return is_op(x.node(), "cast") && is_extent_arithmetic(x.node().inputs()[0]); }

/// A number, a count or a position.
bool is_coefficient(const Variable& x) { return !is_float(x.dtype()) || constant_value(x) != nullptr || is_count(x); }

bool is_built_on(const Apply& node, const VariableSet& operands) {
  return !std::ranges::all_of(node.inputs(), is_coefficient) &&
         std::ranges::all_of(node.inputs(),
                             [&](const Variable& x) { return is_coefficient(x) || operands.contains(x); });
}

/// The variables that could be the inner part of a stable form.
VariableSet inner_parts(const Variables& results) {
  VariableSet parts;
  for (const Variable& variable : post_order(results)) {
    const Apply& node = variable.node();
    const FormRole role = is_float(variable.dtype()) ? role_in_stable_forms(node) : FormRole::None;
    const bool divides_by_a_part = is_op(node, "div") && parts.contains(node.inputs()[1]);
    if (role == FormRole::Innermost || role == FormRole::PlusOne || divides_by_a_part ||
        (role != FormRole::None && is_built_on(node, parts)))
      parts.insert(variable);
  }
  return parts;
}

/// The variables that could be the outer part of a stable form whose inner part is an argument. Those that a branch
/// guards are left where they are.
VariableSet outer_parts(const Closure& graph) {
  VariableSet near(graph.parameters.begin(), graph.parameters.end());
  VariableSet parts;
  const NodeOrder order(graph.results);
  for (const NodeOrder::Entry& entry : order.entries()) {
    const FormRole role = role_in_stable_forms(*entry.node);
    const Variable variable = entry.node->output();
    if (role == FormRole::None || role == FormRole::Innermost || !entry.needs_value || !is_built_on(*entry.node, near))
      continue;
    near.insert(variable);
    const bool scales = is_op(*entry.node, "div") && is_coefficient(entry.node->inputs()[1]);
    if (role != FormRole::Between && !scales) parts.insert(variable);
  }
  return parts;
}

/// The variables nearest to the roots for which `is_found` holds.
Variables first_found(const Variables& roots, const std::function<bool(const Variable&)>& is_found) {
  Variables found = post_order(
      roots, [&](const Variable& x) { return is_found(x) ? std::span<const Variable>() : x.node().inputs(); });
  std::erase_if(found, std::not_fn(is_found));
  return found;
}

}  // namespace

OutlinedGraph::OutlinedGraph(Closure graph, CallOptions options) : graph_(std::move(graph)) {
  const VariableSet inner = inner_parts(graph_.results);
  const VariableSet outer = outer_parts(graph_);
  // The caller works out extents for itself, since it must know them before the call.
  given_ = first_found(graph_.results, [&](const Variable& x) {
    return !inner.contains(x) && !is_extent_arithmetic(x) && !is_count(x);
  });
  std::erase_if(given_, [&](const Variable& x) { return x.node().inputs().empty() || outer.contains(x); });
  if (given_.empty()) return;

  before_ = first_found(given_, [&](const Variable& x) { return outer.contains(x); });
  const Variables placeholders = placeholders_for(before_);
  call_ = std::make_shared<const Call>(std::make_shared<const Parameters>(joined(graph_.parameters, placeholders)),
                                       substituted(given_, before_, placeholders), std::move(options));
}

Variables OutlinedGraph::operator()(const Variables& arguments) const {
  if (call_ == nullptr) return graph_(arguments);
  const Variables given = (*call_)(joined(arguments, substituted(before_, graph_.parameters, arguments)));
  return substituted(graph_.results, joined(graph_.parameters, given_), joined(arguments, given));
}

}  // namespace kroton
