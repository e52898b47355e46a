#pragma once

// Sorts a graph's nodes, and finds which values are needed and which nodes can affect an extent. `NodeOrder` builds on
// this when it places the nodes in blocks.

#include <span>
#include <unordered_map>
#include <vector>

#include "graph/traversal.h"
#include "ops/core/primitive.h"

namespace kroton {

/// Lists a graph's nodes, each once and after its inputs, and tells which variables' values a call can ever need.
class Liveness {
 public:
  struct Node {
    const Apply* apply;
    /// Null for a leaf, and for a node with a detour, whose only input is then the detour's target.
    const Primitive* op;
    std::vector<int> inputs;
    int first_result;
    /// True for an effect, and for a loop or a branch that may contain an effect.
    bool must_run = false;

    Use use_of(int input) const { return op != nullptr ? op->use_of(input) : Use::Value; }
  };

  /// In `ConditionsFirst` the conditions of branches and loops come as early as their inputs allow.
  enum class Order : std::uint8_t { AsWritten, ConditionsFirst };

  Liveness(std::span<const Variable> results, const Detour& detour, Order order);

  /// Appends `guard`, which guards the results of the node at `position`, after any new nodes that `guard` depends on.
  void add_guard(const Variable& guard, int position);

  std::span<const Node> nodes() const { return nodes_; }
  const std::vector<int>& results() const { return results_; }
  /// The position in `nodes()` of the node that computes the variable.
  int node_of(int variable) const { return node_of_[variable]; }
  int number_of(const Variable& variable) const { return first_results_.at(&variable.node()) + variable.index(); }
  bool is_needed(int variable) const { return needed_[variable]; }
  bool feeds_extents(int node) const { return feeds_extents_[node]; }

 private:
  /// Maps each state of a loop to its next values.
  using NextValues = std::unordered_multimap<int, int>;

  static void add_inputs(const Node& node, Use use, std::vector<int>& variables);
  void add_nodes(std::span<const Variable> first, std::span<const Variable> results, const Detour& detour);
  void append(std::span<const Variable> roots, const Detour& detour);
  std::vector<Variable> find_effects();
  std::vector<Variable> find_conditions() const;
  NextValues find_next_values() const;
  void find_needed(const NextValues& next_values);
  void find_extent_feeders(const NextValues& next_values);

  std::vector<Node> nodes_;
  std::unordered_map<const Apply*, int> first_results_;
  std::vector<int> results_;
  std::vector<int> node_of_;
  std::vector<bool> needed_;
  std::vector<bool> feeds_extents_;
};

}  // namespace kroton
