#pragma once

// Turns the `with_update` nodes of a graph into updates of its function.

#include <utility>
#include <vector>

#include "graph/substitution.h"

namespace kroton {

/// Takes the nodes of `with_update` out of graphs, and keeps their updates.
class CarriedUpdates {
 public:
  CarriedUpdates();
  CarriedUpdates(const CarriedUpdates&) = delete;
  CarriedUpdates& operator=(const CarriedUpdates&) = delete;
  ~CarriedUpdates() = default;

  Variable take_from(const Variable& root) { return remove_(roots_.emplace_back(root)); }
  /// Each shared variable with its value after the updates of the nodes whose values a call computes.
  std::vector<std::pair<Variable, Variable>> combined();

 private:
  Substitution remove_;
  std::vector<Variable> roots_;
  bool has_any_ = false;
};

}  // namespace kroton
