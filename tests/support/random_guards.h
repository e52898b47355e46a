#pragma once

// Small random programs whose branches and loops keep ops away from empty inputs and from indices out of range.

#include <kroton/kroton.h>

#include <cstdint>

#include "support/random_data.h"
#include "support/unrolling.h"

namespace kroton::testing {

/// Any extent may be 0 or 1.
struct GuardedLeaves {
  Variable scalar;
  Variable vector;
  /// Of any length, which may be the vector's.
  Variable table;
  /// Each is as long as the vector.
  Variable rows;
  /// Two int64 that are not negative. The first may be out of the table's range.
  Variable index;
  Variable steps;
};

/// A scalar and a vector, which exist for all such arguments. One seed is one program, whatever `flow` is.
/// `chained_loops` more loops follow it, each of which reads the results so far.
Variables random_guarded_program(std::uint64_t seed, const GuardedLeaves& leaves, const ControlFlow& flow,
                                 int chained_loops);

/// Values for the leaves, in their order.
std::vector<Tensor> random_guarded_arguments(Random& random);

}  // namespace kroton::testing
