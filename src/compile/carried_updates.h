#pragma once

// Turns the `with_update` nodes of a graph into updates of its function.

#include <utility>
#include <vector>

#include "graph/substitution.h"

namespace kroton {

/// Removes the `with_update` nodes from graphs, and collects the updates that they carry.
class CarriedUpdates {
 public:
  CarriedUpdates();
  CarriedUpdates(const CarriedUpdates&) = delete;
  CarriedUpdates& operator=(const CarriedUpdates&) = delete;
  ~CarriedUpdates() = default;

  Variable take_from(const Variable& root) { return remove_(roots_.emplace_back(root)); }
  /// Each updated shared variable with its final value. An update applies only if the call computes the value that
  /// carries it.
  std::vector<std::pair<Variable, Variable>> combined();

 private:
  Substitution remove_;
  std::vector<Variable> roots_;
  bool has_any_ = false;
};

}  // namespace kroton
