#pragma once

// Walking graphs of any depth without recursion.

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

/// The variables that a walk goes on to from one that it has reached. They must outlive the walk.
using Successors = std::function<std::span<const Variable>(const Variable&)>;

/// Gives another variable of the same value to go to in place of a variable's inputs, or null. It must outlive the
/// walk.
using Detour = std::function<const Variable*(const Variable&)>;

/// The detour's end if there is one, and otherwise the inputs.
inline std::span<const Variable> sources_of(const Variable& variable, const Detour& detour) {
  const Variable* other = detour ? detour(variable) : nullptr;
  return other != nullptr ? std::span(other, 1) : variable.node().inputs();
}

/// Every variable that `roots` lead to, leaves included, each after those that it leads to.
std::vector<Variable> post_order(std::span<const Variable> roots, const Successors& successors);
/// The same, going from each variable to its node's inputs.
std::vector<Variable> post_order(std::span<const Variable> roots);

/// Those of `post_order(roots)` that are not in `reached`, to which they are added.
std::vector<Variable> newly_reached(std::span<const Variable> roots, VariableSet& reached);

/// Every node that `roots` depend on, leaves included, each after its inputs' nodes.
std::vector<const Apply*> nodes_in_order(std::span<const Variable> roots);

}  // namespace kroton
