#pragma once

// Walks graphs without recursion, so that they can have any depth. Also defines maps and sets of variables.

#include <kroton/graph.h>

#include <functional>
#include <span>
#include <unordered_map>
#include <unordered_set>
#include <vector>

namespace kroton {

/// Hashes and compares variables by identity.
struct Identity {
  std::size_t operator()(const Variable& variable) const {
    return std::hash<const void*>()(&variable.node()) + variable.index();
  }
  bool operator()(const Variable& a, const Variable& b) const { return is(a, b); }
};

template <class Value>
using VariableMap = std::unordered_map<Variable, Value, Identity, Identity>;
using VariableSet = std::unordered_set<Variable, Identity, Identity>;

/// Gives the variables that a walk visits next from a given variable. They must outlive the walk.
using Successors = std::function<std::span<const Variable>(const Variable&)>;

/// Redirects a walk. For a given variable it returns an equivalent variable, which the walk visits instead of the
/// inputs, or null to visit the inputs as usual. The returned variable must outlive the walk.
using Detour = std::function<const Variable*(const Variable&)>;

/// The target of the variable's detour if it has one, and otherwise the variable's inputs.
inline std::span<const Variable> sources_of(const Variable& variable, const Detour& detour) {
  const Variable* other = detour ? detour(variable) : nullptr;
  return other != nullptr ? std::span(other, 1) : variable.node().inputs();
}

/// Every variable that can be reached from `roots`, leaves included. Each variable comes after its successors.
std::vector<Variable> post_order(std::span<const Variable> roots, const Successors& successors);
/// The same, where a variable's successors are its node's inputs.
std::vector<Variable> post_order(std::span<const Variable> roots);

/// The variables of `post_order(roots)` that are not yet in `reached`. They are also added to `reached`.
std::vector<Variable> newly_reached(std::span<const Variable> roots, VariableSet& reached);

/// Every node that `roots` depend on, leaves included, each after its inputs' nodes.
std::vector<const Apply*> nodes_in_order(std::span<const Variable> roots);

}  // namespace kroton
