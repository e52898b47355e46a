#pragma once

#include <kroton/with_update.h>

#include <cstdint>
#include <map>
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

  Variable take_from(const Variable& root) { return remove_(root); }
  /// Each shared variable with its value after all of its updates so far.
  std::vector<std::pair<Variable, Variable>> combined() const;

 private:
  Substitution remove_;
  std::map<std::uint64_t, std::pair<Variable, Variable>> by_turn_;
};

}  // namespace kroton
